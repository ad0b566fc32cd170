//! Whole jobs, start to finish: an analysis, and the nightly run.

mod analysis;
mod life;
mod mute;
mod nightly;
mod notify;
mod recipe;
mod renamed;
mod source;
mod subject;

pub use analysis::Study;
pub use mute::Mute;
pub use nightly::Nightly;
pub use recipe::Recipe;
pub use source::{Origin, Source};
