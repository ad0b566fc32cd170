//! The chart of two runs: what changed, before and after.

use super::bars::{self, Bar};
use super::canvas::Canvas;
use super::palette::{CULPRIT, NEUTRAL, SECONDARY};
use crate::model::diff_runs::{RateChange, Runs};
use crate::report::diff_runs as sentences;
use crate::words::about;

const CHANGES_SHOWN: usize = 6;

pub fn runs(runs: &Runs) -> Canvas {
    let mut canvas = Canvas::new(sentences::summary(runs).trim_end_matches('.'), &sentences::describe_runs(runs));
    let changes = sentences::changes(runs);
    let mut bars: Vec<Bar> = Vec::new();
    if !changes.iter().any(|row| row.shift.exceeds) {
        bars.extend(before_and_after("all calls".to_owned(), &runs.total));
    }
    for row in changes.iter().take(CHANGES_SHOWN) {
        bars.extend(before_and_after(row.name(), row.shift));
    }
    canvas.heading(&format!("Calls {}", sentences::unit(runs)));
    bars::draw(&mut canvas, &bars);
    canvas.footer(&format!("Before: {}. After: {}. Times are UTC.", runs.before.window, runs.after.window));
    canvas
}

fn before_and_after(label: String, shift: &RateChange) -> [Bar; 2] {
    let highlighted = shift.exceeds;
    let before = Bar {
        label,
        highlighted,
        parts: vec![(shift.before_rate, NEUTRAL)],
        figure: format!("{} before", about(shift.before_rate)),
    };
    let after = Bar {
        label: String::new(),
        highlighted,
        parts: vec![(shift.after_rate, if highlighted { CULPRIT } else { SECONDARY })],
        figure: format!("{} after  ({})", about(shift.after_rate), sentences::change(shift)),
    };
    [before, after]
}
