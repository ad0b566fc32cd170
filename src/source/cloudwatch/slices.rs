//! Hands out a window in slices, newest first, and knows how far back all of them have been read.

use std::collections::BTreeMap;

use crate::model::{HOUR, MINUTE, SECOND, Time, Window};

/// Each divides the next, so that slices keep to the clock's minutes.
const LENGTHS: [i64; 7] = [5 * SECOND, 15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR];
/// Short, so that the newest minute of a very busy group is finished first.
const FIRST_LENGTH: i64 = 15 * SECOND;
/// Shorter slices spend the quota on half-empty pages. Longer ones leave more unfinished at the time limit.
const PAGES_IN_A_SLICE: i64 = 6;

pub struct Slices {
    /// What has not been handed out.
    left: Window,
    length: i64,
    /// Everything from this time on has been read.
    reached: Time,
    /// The start of each finished slice that a newer one holds up, by its end.
    finished: BTreeMap<Time, Time>,
}

impl Slices {
    pub fn of(window: Window) -> Slices {
        Slices { left: window, length: FIRST_LENGTH, reached: window.end, finished: BTreeMap::new() }
    }

    /// Hands out the newest slice that is left. Slices are cut at multiples of the current length.
    pub fn take(&mut self) -> Option<Window> {
        if self.left.length() <= 0 {
            return None;
        }
        let last_instant = self.left.end - 1;
        let start = last_instant.floor(self.length).max(self.left.start);
        let slice = Window::new(start, self.left.end);
        self.left.end = slice.start;
        Some(slice)
    }

    /// Marks a slice as read, and sizes later slices to take about [`PAGES_IN_A_SLICE`] pages each.
    pub fn finish(&mut self, slice: Window, pages: i64) {
        self.length = self.length_after(slice, pages);
        self.finished.insert(slice.end, slice.start);
        // Slices finish in any order, and `reached` moves back only across an unbroken run of them.
        while let Some(start) = self.finished.remove(&self.reached) {
            self.reached = start;
        }
    }

    /// The longest of [`LENGTHS`] that would take no more pages than are wanted, going by `slice` and its `pages`.
    fn length_after(&self, slice: Window, pages: i64) -> i64 {
        let wanted = slice.length() * PAGES_IN_A_SLICE / pages;
        let shortest = LENGTHS[0];
        let fitting = LENGTHS.into_iter().rfind(|length| *length <= wanted).unwrap_or(shortest);
        // A single page may be nearly empty, so it is never a reason to shorten the slices.
        if pages == 1 { fitting.max(self.length) } else { fitting }
    }

    pub fn reached(&self) -> Time {
        self.reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DAY;

    #[test]
    fn in_whatever_order_they_finish_nothing_after_the_reached_time_is_unread() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let window = Window::starting(Time(random.i64(0..DAY)), random.i64(1..3 * HOUR));
            let mut slices = Slices::of(window);
            let mut open = Vec::new();
            let mut read = 0;
            loop {
                open.extend((open.len()..4).map_while(|_| slices.take()));
                if open.is_empty() {
                    break;
                }
                assert_eq!(open.iter().map(|slice: &Window| slice.end).max(), Some(slices.reached()));
                let slice = open.swap_remove(random.usize(..open.len()));
                read += slice.length();
                slices.finish(slice, random.i64(1..12));
            }
            assert_eq!((slices.reached(), read), (window.start, window.length()));
        }
    }

    #[test]
    fn a_quiet_month_takes_few_requests() {
        let mut slices = Slices::of(Window::starting(Time(0), 30 * DAY));
        let mut requests = 0;
        while let Some(slice) = slices.take() {
            requests += 1;
            slices.finish(slice, 1);
        }
        assert!(requests < 150, "{requests}");
    }
}
