//! Counts have no ids, so two of them can be added only if they cannot share a call: if their times differ, or their
//! keys do. Of those that may share calls, the largest is kept. The total is the largest that has no call twice.

mod assumed;
mod conflicts;
mod export;
mod key;
mod settle;
mod snapshots;
mod unknown;

pub use export::Export;
pub use settle::{Settlement, settle};
pub use snapshots::{SelectedExports, within};
