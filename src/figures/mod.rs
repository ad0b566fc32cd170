//! The figures that people check: a cause's as a finding, a caller's for `explain`, and a change's for `diff`.
//!
//! It decides nothing about what is wrong, which is `detect`'s job, and words nothing, which is `report`'s.

mod account_part;
mod cadence;
mod call_redactor;
mod chart;
mod cost;
mod diff;
pub mod diff_runs;
mod durations;
mod events;
mod explain;
mod finding;
mod identity;
mod limits;
mod movers;
mod past;
mod peers;
mod prices;
mod release;
mod savings;
pub mod waste;

pub use call_redactor::CallRedactor;
pub use cost::bill;
pub use diff::{DiffGoal, compare};
pub use explain::explain;
pub use finding::{Detected, findings};
pub use identity::short_hash;
pub use limits::{describe as describe_bucket, replay_buckets};
pub use movers::movers;
pub use prices::Prices;
pub use savings::add_savings;
