//! Finding inputs: files, folders, globs, stdin, S3, URLs, Athena, the event history and CloudWatch Logs.

pub mod athena;
mod cloudwatch;
pub mod feed;
mod fetched;
pub mod files;
pub mod history;
mod input;
pub mod interrupt;
mod local;
mod location;
pub mod lookup;
mod s3;
mod search;
pub mod trail;

use input::InputLocation;

pub use fetched::TIME_LIMIT;
pub use input::{FileInfo, Found, HistoryDay, Input, Progress, Work};
pub use location::{Files, Location};
pub use search::Search;
pub use trail::TimeBounds;
