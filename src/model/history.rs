//! The hours before a window, in half the memory of facts, and shared between the passes of a watch.

use std::sync::Arc;

use super::fact::Fact;
use super::time::Window;

/// The calls of one label set in one stored file, which never has 2³² of them.
#[derive(Clone, Copy)]
pub struct HistoryRow {
    /// Its number in the table that the hours share.
    pub label_set: u32,
    pub calls: u32,
    pub folded: u32,
    pub seconds: f32,
}

pub struct HistoryHour {
    pub span: Window,
    pub rows: Arc<[HistoryRow]>,
}

#[derive(Default)]
pub struct History {
    pub hours: Vec<HistoryHour>,
    /// For each label set of the shared table, its number among the facts.
    pub label_sets: Vec<u32>,
}

impl History {
    /// Each row as a fact that spans its hour.
    pub fn rows(&self) -> impl Iterator<Item = Fact> {
        self.hours.iter().flat_map(move |hour| {
            let empty = Fact::new(hour.span, 0, Default::default());
            hour.rows.iter().map(move |row| Fact {
                label_set: self.label_sets[row.label_set as usize],
                calls: row.calls.into(),
                folded: row.folded,
                seconds: row.seconds,
                ..empty
            })
        })
    }
}
