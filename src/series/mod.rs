//! The numeric core: calls over intervals of time, their baseline, and every episode. It handles only numbers.

mod baseline;
mod counts;
mod episode;
mod excursion;
mod levels;
pub mod params;
mod repeats;
mod search;
mod silence;
pub mod stats;
#[cfg(test)]
mod tests;
mod timeline;

pub use baseline::Baseline;
pub use counts::Series;
pub use episode::{Episode, Sensitivity};
pub use levels::LevelsCache;
pub use timeline::{Span, Timeline, overlap, runs};
