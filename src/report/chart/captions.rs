//! What every chart says of its place and time.

use super::canvas::Canvas;
use crate::model::{Time, Window};

pub const MARK_TIME: &str = "%a %-d %b %H:%M";

pub struct Footer {
    pub place: String,
    pub window: Window,
    /// The input did not say which period it covers.
    pub is_window_assumed: bool,
    pub data_through: Option<Time>,
}

impl Footer {
    pub fn draw(self, canvas: &mut Canvas) {
        let Footer { place, window, is_window_assumed, data_through } = self;
        let cutoff = data_through.map(|end| format!(" Data through {}.", end.readable())).unwrap_or_default();
        let assumed = if is_window_assumed { " (assumed)" } else { "" };
        canvas.footer(&format!("Account {place}. Window {window}{assumed}. Times are UTC.{cutoff}"));
    }
}
