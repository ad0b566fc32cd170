//! An export's rows, and when two times count as overlapping.

use crate::model::{Fact, RequestFact, Window};
use crate::store::CountsFile;

/// Nightly jobs drift, so an overlap of less than one part in this many is ignored.
pub const SLIGHT_OVERLAP_DIVISOR: i64 = 10;

pub struct Export {
    pub file: CountsFile,
    pub rows: Vec<Fact>,
    /// If it counts requests, and they are wanted. They are kept only if their rows are.
    pub requests: Vec<RequestFact>,
}

impl Export {
    /// Appends its rows to `rows`, without copying them if that is empty.
    pub fn add_to(mut self, rows: &mut Vec<Fact>) {
        if rows.is_empty() { *rows = self.rows } else { rows.append(&mut self.rows) }
    }
}

/// Whether two times overlap by more than a slight part of the shorter.
pub fn overlap_significantly(one: Window, other: Window) -> bool {
    one.overlaps(other) && one.overlap(other) * SLIGHT_OVERLAP_DIVISOR >= one.length().min(other.length())
}
