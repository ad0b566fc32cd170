//! Finds the calls that a well-made client would not have made. `docs/waste.md` explains each pattern.
//!
//! ```text
//! request counts → one member's stream of one operation and hour → patterns → avoidable calls → groups
//! ```

mod assessment;
mod group;
mod judge;
mod on_behalf;
mod operations;
mod patterns;
mod programs;
mod stream;
mod verdicts;

pub use assessment::{Assessment, Avoidable, AvoidableByHour, Unjudged};
pub use group::{GroupKey, WasteGroup, WasteHour};
pub use judge::assess;
pub use operations::Operations;
pub use programs::{Programs, Symptom};
