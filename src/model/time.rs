//! Instants, lengths of time and half-open windows, all in UTC microseconds.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::{Timestamp, civil, tz::Offset};
use serde::{Deserialize, Serialize};

pub const MILLISECOND: i64 = 1000;
pub const SECOND: i64 = 1000 * MILLISECOND;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
pub const SECONDS_IN_AN_HOUR: f64 = (HOUR / SECOND) as f64;
/// CloudTrail takes about five minutes to deliver a call, and mostly no longer than this.
pub const DELIVERY_DELAY: i64 = 15 * MINUTE;
/// How far ahead of ours another machine's clock may be.
pub const CLOCK_SKEW: i64 = HOUR;
/// A century, which is longer than any log goes back.
const LONGEST_PERIOD: i64 = 36_500 * DAY;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub fn from_civil(at: civil::DateTime) -> Option<Time> {
        Offset::UTC.to_timestamp(at).ok().map(Time::from)
    }

    pub fn from_date(year: i16, month: i8, day: i8) -> Option<Time> {
        Time::from_civil(civil::Date::new(year, month, day).ok()?.into())
    }

    /// Whether it is further in the future than clock skew explains, and so came from a wrong clock.
    pub fn is_in_future(self, now: Time) -> bool {
        self > now + CLOCK_SKEW
    }

    /// `None` if it [is in the future](Time::is_in_future).
    pub fn if_past(self, now: Time) -> Option<Time> {
        (!self.is_in_future(now)).then_some(self)
    }

    pub fn floor(self, step: i64) -> Time {
        Time(self.0.div_euclid(step) * step)
    }

    pub fn ceil(self, step: i64) -> Time {
        (self + (step - 1)).floor(step)
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }

    /// In UTC.
    pub fn is_weekend(self) -> bool {
        // Day 0 was a Thursday, so 2 is Saturday and 3 is Sunday.
        matches!(self.0.div_euclid(DAY).rem_euclid(7), 2 | 3)
    }

    pub fn format(self, pattern: &str) -> String {
        self.timestamp().strftime(pattern).to_string()
    }

    pub fn date(self) -> String {
        self.format("%Y-%m-%d")
    }

    /// `2026-03-18 04:00Z`, for sentences.
    pub fn readable(self) -> String {
        self.format("%Y-%m-%d %H:%MZ")
    }
}

impl From<Timestamp> for Time {
    fn from(at: Timestamp) -> Time {
        Time(at.as_microsecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.timestamp().fmt(out)
    }
}

impl FromStr for Time {
    type Err = String;

    /// RFC 3339, or a date with or without a time of day, taken as UTC.
    fn from_str(text: &str) -> Result<Time, String> {
        if let Ok(timestamp) = text.parse::<Timestamp>() {
            return Ok(Time::from(timestamp));
        }
        let zoneless = text.parse::<civil::DateTime>().ok().and_then(Time::from_civil);
        zoneless.ok_or_else(|| format!("`{text}` is not a time such as 2026-03-18 or 2026-03-18T04:00:00Z"))
    }
}

impl Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl Add<i64> for Time {
    type Output = Time;
    fn add(self, length: i64) -> Time {
        Time(self.0.saturating_add(length))
    }
}

impl Sub<i64> for Time {
    type Output = Time;
    fn sub(self, length: i64) -> Time {
        Time(self.0.saturating_sub(length))
    }
}

impl Sub for Time {
    type Output = i64;
    fn sub(self, earlier: Time) -> i64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A positive length of time as people write it: `48h`, `14d`, `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub i64);

impl Period {
    pub fn duration(self) -> std::time::Duration {
        std::time::Duration::from_micros(self.0 as u64)
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Period, String> {
        match parse_micros(text) {
            Some(length) if (SECOND..=LONGEST_PERIOD).contains(&length) => Ok(Period(length)),
            _ => Err(format!("`{text}` is not a length of time such as 90m, 48h or 14d")),
        }
    }
}

/// `None` for months and years, which have no fixed length.
fn parse_micros(text: &str) -> Option<i64> {
    let span: jiff::Span = text.parse().ok()?;
    let length = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    i64::try_from(length.as_micros()).ok()
}

/// How long something is kept. Deleting cannot be undone, and `12m` is more often meant as months than as minutes.
#[derive(Clone, Copy, Debug)]
pub struct Retention(pub i64);

impl FromStr for Retention {
    type Err = String;

    fn from_str(text: &str) -> Result<Retention, String> {
        let Ok(Period(length)) = text.parse::<Period>() else {
            return Err(format!("`{text}` is not a number of days or weeks, such as 90d or 52w"));
        };
        let has_long_unit = |span: jiff::Span| span.get_weeks() != 0 || span.get_days() != 0 || span.get_hours() != 0;
        let is_in_hours_or_longer = text.parse::<jiff::Span>().is_ok_and(has_long_unit);
        if !is_in_hours_or_longer {
            return Err(format!("`{text}` is not months: m is minutes. Give days, such as 90d or 365d"));
        }
        Ok(Retention(length))
    }
}

/// The start of a window: a time, or a length back from its end.
#[derive(Clone, Copy, Debug)]
pub enum Moment {
    At(Time),
    Ago(Period),
}

impl Moment {
    /// The time that it stands for, in a window that ends at `end`.
    pub fn resolve_against(self, end: Time) -> Time {
        match self {
            Moment::At(time) => time,
            Moment::Ago(period) => end - period.0,
        }
    }
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Moment, String> {
        if let Ok(period) = text.parse::<Period>() {
            return Ok(Moment::Ago(period));
        }
        if let Ok(time) = text.parse::<Time>() {
            return Ok(Moment::At(time));
        }
        Err(format!("`{text}` is neither a length such as 48h nor a time such as 2026-03-18T04:00:00Z"))
    }
}

super::deserialize_from_str!(Time, Period, Retention);

/// `[start, end)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    pub start: Time,
    pub end: Time,
}

impl Window {
    pub fn new(start: Time, end: Time) -> Window {
        Window { start, end }
    }

    pub fn starting(start: Time, length: i64) -> Window {
        Window { start, end: start + length }
    }

    pub fn length(self) -> i64 {
        self.end - self.start
    }

    pub fn hours(self) -> f64 {
        self.length() as f64 / HOUR as f64
    }

    pub fn contains(self, time: Time) -> bool {
        self.start <= time && time < self.end
    }

    pub fn overlap(self, other: Window) -> i64 {
        (self.end.min(other.end) - self.start.max(other.start)).max(0)
    }

    pub fn overlaps(self, other: Window) -> bool {
        self.overlap(other) > 0
    }

    /// The smallest window that holds both.
    pub fn hull(self, other: Window) -> Window {
        Window::new(self.start.min(other.start), self.end.max(other.end))
    }

    /// The start of every `step` that the window touches.
    pub fn steps(self, step: i64) -> impl Iterator<Item = Time> {
        (self.start.floor(step).0..self.end.0).step_by(step as usize).map(Time)
    }

    /// Sorts windows and joins those that touch.
    pub fn union(windows: impl IntoIterator<Item = Window>) -> Vec<Window> {
        let mut windows: Vec<Window> = windows.into_iter().collect();
        windows.sort_unstable();
        windows.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                *kept = kept.hull(*next);
            }
            touches
        });
        windows
    }

    /// The parts of this window that none of `covered` reaches.
    pub fn gaps(self, covered: impl IntoIterator<Item = Window>) -> Vec<Window> {
        let mut gaps = Vec::new();
        let mut reached = self.start;
        for part in Window::union(covered.into_iter().filter(|part| part.overlaps(self))) {
            gaps.push(Window::new(reached, part.start));
            reached = part.end;
        }
        gaps.push(Window::new(reached, self.end));
        gaps.retain(|gap| gap.length() > 0);
        gaps
    }
}

impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} to {}", self.start.readable(), self.end.readable())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_positive_and_exact() {
        assert_eq!("1h30m".parse(), Ok(Period(90 * MINUTE)));
        assert_eq!("2w".parse(), Ok(Period(14 * DAY)));
        for text in ["0h", "-3h", "1 month", "48"] {
            assert!(text.parse::<Period>().is_err(), "{text}");
        }
    }

    #[test]
    fn gaps_are_what_is_not_covered() {
        let window = |start, end| Window::new(Time(start), Time(end));
        let covered = [window(6, 8), window(-5, 2), window(1, 3), window(20, 30)];
        assert_eq!(window(0, 10).gaps(covered), [window(3, 6), window(8, 10)]);
    }
}
