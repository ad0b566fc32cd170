//! From bytes to calls. Containers give records, a record answers for a field by any of its names, and each provider
//! has one reader.

mod container;
mod decode;
mod gzip;
mod harvest;
mod intake;
mod interpretation;
pub mod json;
mod provider;
pub mod record;
mod rows;
mod unwrap;
mod workers;

pub use container::{Archived, Content, read};
pub use harvest::{Counts, Hints, Identification, Loss, Reading, Receiver, Sink};
pub use provider::cloudtrail::as_in_format_1;
pub use record::ColumnOverride;
pub use record::timestamp::DateOrder;
