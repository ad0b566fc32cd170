//! The numeric core: calls over stretches of time, their baseline, and every episode. It knows no names and no words.

mod baseline;
mod counts;
mod episode;
mod levels;
mod silence;
pub mod stats;
#[cfg(test)]
mod tests;
mod timeline;
pub mod tuning;

pub use baseline::Baseline;
pub use counts::Series;
pub use episode::{Episode, Hurdle};
pub use levels::KeptLevels;
pub use timeline::{Span, Timeline, overlap, runs};
