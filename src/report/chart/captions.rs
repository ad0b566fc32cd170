//! What every chart says of its place and time.

use super::canvas::Canvas;
use crate::model::{Time, Window};

pub const MARK_TIME: &str = "%a %-d %b %H:%M";

pub fn footer(canvas: &mut Canvas, place: &str, window: Window, data_through: Option<Time>, is_window_assumed: bool) {
    let cutoff = data_through.map(|end| format!(" Data through {}.", end.readable())).unwrap_or_default();
    let assumed = if is_window_assumed { " (assumed)" } else { "" };
    canvas.footer(&format!("Account {place}. Window {window}{assumed}. Times are UTC.{cutoff}"));
}
