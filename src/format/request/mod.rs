//! What is kept of a request: a hash, an outline and the names of resources. Its values are never kept.

pub mod cache;
mod flattened;
mod hash;
mod names;
mod outline;
pub mod query;
mod summary;

pub use flattened::FlattenedParameters;
pub use hash::RequestHash;
pub use names::{MentionedResources, is_primary_resource_key};
pub use summary::{Parameters, RequestSummary};
