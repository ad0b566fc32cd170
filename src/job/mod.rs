//! Whole jobs, start to finish: an analysis, and the passes of `run` and `watch`.

mod analysis;
mod health;
mod life;
mod mute;
mod notify;
mod pass;
mod recipe;
mod renamed;
mod source;
mod subject;

pub use analysis::Study;
pub use life::Notice;
pub use mute::Mute;
pub use notify::{Courier, take_unconfirmed};
pub use pass::{Job, Memory, Pass};
pub use recipe::Recipe;
pub use source::Source;
