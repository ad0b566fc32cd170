//! From the store to facts: only what the request needs, and each call once.
//!
//! ```text
//! request, catalog → exports → plan → events → overlaps settled → callers → dataset
//! ```

mod builder;
mod catalog;
mod clusters;
mod dataset;
mod events;
mod exports;
mod history;
mod joint;
mod latest;
mod load;
mod overlap;
mod plan;
mod request;
mod requests;
mod samples;
mod search;
mod stored;
mod writes;

pub use catalog::Catalog;
pub use dataset::Dataset;
pub use history::HistoryCache;
pub use joint::named_together;
pub use latest::{CallSearch, ListedCall};
pub use load::Loader;
pub use request::{Request, RowOptions};
