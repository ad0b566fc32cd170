//! From bytes to calls. Containers give records, a record's fields are found under any of their names, and each
//! provider has one reader.

mod collector;
mod container;
mod content_id;
mod decode;
mod gzip;
mod intake;
mod interpretation;
pub mod json;
mod outcome_counts;
mod provider;
mod recognise;
pub mod record;
mod request;
mod rows;
pub mod structs;
mod unwrap;
mod value;
mod workers;

pub use collector::{CallHandler, CountsSchema, Hints, Identification, Loss, ReadSummary, Sink};
pub use container::{ArchiveEntry, Content, read};
pub use content_id::write_id_text;
pub use record::ColumnOverride;
pub use record::timestamp::DateOrder;
