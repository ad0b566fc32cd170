//! From bytes to calls. Containers give records, a record answers for a field by any of its names, and each provider
//! has one reader.

mod collector;
mod container;
mod content_id;
mod decode;
mod gzip;
mod intake;
mod interpretation;
pub mod json;
mod provider;
mod recognise;
pub mod record;
mod request;
mod rows;
mod split;
pub mod structs;
mod unwrap;
mod value;
mod workers;

pub use collector::{CallHandler, Counts, Hints, Identification, Loss, Reading, Sink};
pub use container::{Archived, Content, read};
pub use content_id::as_in_format_1;
pub use record::ColumnOverride;
pub use record::timestamp::DateOrder;
