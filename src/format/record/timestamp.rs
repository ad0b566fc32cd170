//! Times as logs, consoles and spreadsheets spell them. A time with no zone is UTC.

use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use crate::model::{HOUR, MINUTE, SECOND, Time};

/// Years outside this come from damage, and would stretch every window.
const PLAUSIBLE: std::ops::Range<Time> = Time(946_684_800 * SECOND)..Time(4_102_444_800 * SECOND);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    /// 03/04/2026 is 3 April
    Dmy,
    /// 03/04/2026 is 4 March
    Mdy,
}

#[derive(Debug, PartialEq, Eq)]
pub enum BadTime {
    /// Day first and month first both fit, and give different days.
    Ambiguous,
    OutOfRange,
    Unreadable,
}

impl BadTime {
    pub fn describe(&self, text: &str) -> String {
        match self {
            BadTime::Ambiguous => {
                format!("`{text}` may have the day or the month first; say which with --date-order dmy or mdy")
            }
            BadTime::OutOfRange => format!("`{text}` is outside the years 2000 to 2099, which are the limit"),
            BadTime::Unreadable if text.is_empty() => "it has no time".into(),
            BadTime::Unreadable if text.parse::<f64>().is_ok() => {
                format!("`{text}` is a number, not a time; a spreadsheet may have rewritten it, so export again")
            }
            BadTime::Unreadable => format!("`{}` is not a time", &text[..text.floor_char_boundary(60)]),
        }
    }
}

pub fn parse(text: &str, order: Option<DateOrder>) -> Result<Time, BadTime> {
    let time = match iso_utc(text).or_else(|| epoch(text)) {
        Some(time) => time,
        // Databases write the last day of this year for "never", and it is too late even to parse.
        None if text.starts_with("9999-") => return Err(BadTime::OutOfRange),
        None => spelled_out(text, order)?,
    };
    if PLAUSIBLE.contains(&time) { Ok(time) } else { Err(BadTime::OutOfRange) }
}

/// Whether `text` gives its own zone, or is a Unix time and needs none.
pub fn has_zone(text: &str) -> bool {
    static ZONE: LazyLock<Regex> = LazyLock::new(|| {
        // `14:05:00Z`, or `14:05 UTC`.
        let named_zone = r"[0-9]Z$|UTC|GMT";
        // `:05`, `:00.123` or `p.m.`.
        let end_of_time = r"(?::[0-9.,]+|[ap]\.?m\.?)";
        // `+09:00` or `(-0500)`. It must follow a time, or the `-05` of `2026-03-05` would pass for an offset.
        let offset = r"\(?[+-][0-9:]+\)?$";
        Regex::new(&format!(r"(?i){named_zone}|{end_of_time}\s*{offset}")).expect("the pattern is valid")
    });
    epoch(text).is_some() || ZONE.is_match(text)
}

/// Whether `text` does not start with a four-digit year, and so may have its day and month either way round.
pub fn has_year_last(text: &str) -> bool {
    text.bytes().take(4).any(|byte| !byte.is_ascii_digit())
}

/// Whether `text` is only part of a time, such as a date or an hour, as partition columns hold.
pub fn is_partial(text: &str) -> bool {
    const DATE: usize = "2026-03-18".len();
    let is_epoch = text.len() == DATE && text.bytes().all(|byte| byte.is_ascii_digit());
    text.len() <= DATE && text.starts_with(|first: char| first.is_ascii_digit()) && !is_epoch
}

/// The order of day and month that the dates prove, by a day above twelve. `None` if none does, or they disagree.
pub fn infer_order<'a>(samples: impl Iterator<Item = &'a str>) -> Option<DateOrder> {
    let mut proofs = samples.filter_map(proven_order);
    let first = proofs.next()?;
    proofs.all(|proof| proof == first).then_some(first)
}

/// The only order in which `text` can be read. `None` if both fit, or neither.
fn proven_order(text: &str) -> Option<DateOrder> {
    if iso_utc(text).is_some() {
        return None;
    }
    let fits_day_first = parse(text, Some(DateOrder::Dmy)).is_ok();
    let fits_month_first = parse(text, Some(DateOrder::Mdy)).is_ok();
    match (fits_day_first, fits_month_first) {
        (true, false) => Some(DateOrder::Dmy),
        (false, true) => Some(DateOrder::Mdy),
        _ => None,
    }
}

fn digits(text: &[u8]) -> Option<i64> {
    text.iter().try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + i64::from(byte - b'0')))
}

/// The digits after a second's decimal point, as microseconds: `25` gives 250,000.
fn microseconds(fraction: &[u8]) -> Option<i64> {
    let kept = &fraction[..fraction.len().min(6)];
    Some(digits(kept)? * 10i64.pow(6 - kept.len() as u32))
}

/// A fast path for `2026-03-18T16:05:00.123Z` and the like, which nearly every record has.
fn iso_utc(text: &str) -> Option<Time> {
    let (stamp, rest) = text.as_bytes().split_at_checked(19)?;
    if !matches!(stamp, [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _]) {
        return None;
    }
    let micros = match rest.strip_suffix(b"Z").or_else(|| rest.strip_suffix(b" UTC")).unwrap_or(rest) {
        [] => 0,
        [b'.', fraction @ ..] if fraction.iter().all(u8::is_ascii_digit) => microseconds(fraction)?,
        _ => return None,
    };
    let pair = |at: usize| digits(&stamp[at..at + 2]);
    let (year, month, day) = (digits(&stamp[..4])?, pair(5)?, pair(8)?);
    let midnight = Time::from_date(year as i16, month as i8, day as i8)?;
    let (hour, minute, second) = (pair(11)?, pair(14)?, pair(17)?);
    Some(midnight + time_of_day(hour, minute, second)? + micros)
}

/// Microseconds since midnight. A leap second counts as the second before it.
fn time_of_day(hour: i64, minute: i64, second: i64) -> Option<i64> {
    (hour < 24 && minute < 60 && second <= 60).then_some(hour * HOUR + minute * MINUTE + second.min(59) * SECOND)
}

/// A Unix time. Its length tells the unit: 10 digits for seconds, 13 for milli-, 16 for micro- and 19 for nanoseconds.
fn epoch(text: &str) -> Option<Time> {
    // BigQuery's API writes seconds with an exponent.
    if text.ends_with("E9") {
        return epoch(&format!("{:.6}", text.parse::<f64>().ok()?));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    match whole.len() {
        // `2026031816` is a date and an hour.
        10 if !whole.starts_with("20") => {
            Some(Time(digits(whole.as_bytes())? * SECOND + microseconds(fraction.as_bytes())?))
        }
        13 => Some(Time(digits(whole.as_bytes())? * 1000)),
        16 | 19 => Some(Time(digits(&whole.as_bytes()[..16])?)),
        _ => None,
    }
}

/// The time of day and the zone, at the end of a text that starts with a date.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let clock = r"(?i)(?:T|[,\s]+(?:(?:at|@)\s+)?)([0-9]{1,2})(?::?([0-9]{2})(?::?([0-9]{2})(?:[.,]([0-9]+))?)?)?\s*(?:([ap])\.?m\.?)?";
    let zone = r"\s*\(?(?:Z|UTC|GMT)?\s*(?:([+-])([0-9]{1,2}):?([0-9]{2})?)?\)?$";
    Regex::new(&format!("{clock}{zone}")).expect("the pattern is valid")
});

/// A date in any of the usual spellings, with or without a time of day.
fn spelled_out(text: &str, order: Option<DateOrder>) -> Result<Time, BadTime> {
    let text = text.trim();
    let as_date_alone = date(text, order);
    let may_have_clock = matches!(as_date_alone, Err(BadTime::Unreadable));
    if !may_have_clock {
        return as_date_alone;
    }
    let clock = CLOCK.captures(text).ok_or(BadTime::Unreadable)?;
    let groups: [&str; 9] = std::array::from_fn(|group| clock.get(group).map_or("", |found| found.as_str()));
    let [whole_clock, hour, minute, second, fraction, am_or_pm, zone_sign, zone_hours, zone_minutes] = groups;

    let hour = hour_of_day(number_or_zero(hour), am_or_pm).ok_or(BadTime::Unreadable)?;
    let since_midnight =
        time_of_day(hour, number_or_zero(minute), number_or_zero(second)).ok_or(BadTime::Unreadable)?;
    let distance_from_utc = number_or_zero(zone_hours) * HOUR + number_or_zero(zone_minutes) * MINUTE;
    let offset = if zone_sign == "-" { -distance_from_utc } else { distance_from_utc };
    let midnight = date(&text[..text.len() - whole_clock.len()], order)?;
    Ok(midnight + since_midnight + microseconds(fraction.as_bytes()).unwrap_or(0) - offset)
}

fn number_or_zero(text: &str) -> i64 {
    digits(text.as_bytes()).unwrap_or(0)
}

/// The hour on a 24-hour clock. `am_or_pm` is the first letter of either, or empty.
fn hour_of_day(hour: i64, am_or_pm: &str) -> Option<i64> {
    match am_or_pm {
        "" => Some(hour),
        _ if hour > 12 => None,
        "a" | "A" => Some(hour % 12),
        _ => Some(hour % 12 + 12),
    }
}

/// Parses a date in any of the usual spellings, and gives its midnight in UTC.
fn date(text: &str, order: Option<DateOrder>) -> Result<Time, BadTime> {
    let separated = text.split([' ', ',', '-', '/', '.']);
    let words: Vec<&str> = separated.filter(|word| !word.is_empty() && !is_weekday(word)).collect();
    let found = match words[..] {
        [compact] if compact.len() == 8 => read_date(&words, "%Y%m%d"),
        [year, _, _] if year.len() == 4 && digits(year.as_bytes()).is_some() => read_date(&words, "%Y %m %d"),
        [_, _, _] if text.contains(char::is_alphabetic) => {
            let with_month_names = ["%B %d %y", "%b %d %y", "%d %B %y", "%d %b %y"];
            with_month_names.into_iter().find_map(|pattern| read_date(&words, pattern))
        }
        [_, _, _] => {
            let day_first = read_date(&words, "%d %m %y");
            let month_first = read_date(&words, "%m %d %y");
            let is_ambiguous = day_first.is_some() && month_first.is_some() && day_first != month_first;
            match order {
                Some(DateOrder::Dmy) => day_first,
                Some(DateOrder::Mdy) => month_first,
                // No country writes the month first with dots.
                None if text.contains('.') => day_first,
                None if is_ambiguous => return Err(BadTime::Ambiguous),
                None => day_first.or(month_first),
            }
        }
        _ => None,
    };
    found.ok_or(BadTime::Unreadable)
}

fn is_weekday(word: &str) -> bool {
    ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"].iter().any(|day| word.starts_with(day))
}

/// Reads the words by a `strptime` pattern, whose `%y` also takes a year of four digits.
fn read_date(words: &[&str], pattern: &str) -> Option<Time> {
    let has_full_year = words.last().is_some_and(|year| year.len() == 4);
    let pattern = if has_full_year { pattern.replace("%y", "%Y") } else { pattern.to_owned() };
    let day = Date::strptime(pattern, words.join(" ")).ok()?;
    Time::from_civil(day.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        let spellings = [
            "2026-03-18T16:05:00Z",
            "2026-03-18 16:05:00.000 UTC",
            "2026-03-18T16:05:00.0000001Z",
            "2026-03-19 01:35:00+09:30",
            "2026-03-18T17:05:00+0100",
            "2026-03-18, 04:05:00 PM",
            "March 18, 2026, 12:05 (UTC-04:00)",
            "Wed, 18 Mar 2026 16:05:00 GMT",
            "18-Mar-26 16:05",
            "3/18/2026 5:05:00 PM +01:00",
            "18.03.2026 16:05",
            "2026/03/18 16:05",
            "20260318T160500Z",
            "1773849900",
            "1773849900000",
            "1773849900000000",
            "1773849900000000000",
            "1.7738499E9",
            "Mar 18, 2026 @ 16:05:00.000",
        ];
        for text in spellings {
            assert_eq!(parse(text, None).map(|time| time.to_string()), Ok("2026-03-18T16:05:00Z".into()), "{text}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        assert_eq!(parse("03/04/2026 10:00", None), Err(BadTime::Ambiguous));
        assert_eq!(parse("03/04/2026", Some(DateOrder::Dmy)).map(Time::date), Ok("2026-04-03".into()));
        assert_eq!(infer_order(["03/04/2026", "03/14/2026"].into_iter()), Some(DateOrder::Mdy));
        for text in ["2026-03-18 16:05 PST", "2026-02-30T00:00:00Z", "46099.67", "05:00.0", ""] {
            assert_eq!(parse(text, None), Err(BadTime::Unreadable), "{text}");
        }
        for text in ["0001-01-01T00:00:00Z", "31 Dec 1999 10:00", "9999-12-31T23:59:59Z"] {
            assert_eq!(parse(text, None), Err(BadTime::OutOfRange), "{text}");
        }
    }
}
