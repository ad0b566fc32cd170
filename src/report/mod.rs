//! Results as people and programs read them. Log text is untrusted, and reaches each format through [`escape`].
//!
//! Each command's result is worded in the file that has its name.

pub mod analyze_json;
pub mod analyze_markdown;
pub mod analyze_text;
pub mod bundle;
mod cadence;
pub mod calls;
mod chart;
pub mod comment;
pub mod cost;
mod diff;
pub mod diff_runs;
pub mod diff_sentences;
mod document;
pub mod escape;
pub mod evidence;
mod explain;
pub mod file_names;
mod finding_fields;
pub mod findings;
pub mod fix;
mod html;
mod json;
pub mod labels;
pub mod leaderboard;
mod leaderboard_text;
pub mod limits;
mod limits_sentences;
pub mod listing;
pub mod metrics;
mod mitigation;
pub mod not_alerting;
pub mod notices;
mod organisation;
mod printable;
pub mod summary;
pub mod table;
mod text;
pub mod trigger;
pub mod unknowns;
mod verdict;
pub mod waste;
mod waste_advice;
mod waste_finding;
pub mod wording;

pub use json::json;
pub use printable::Printable;
pub use text::Style;
