//! A time zone that a column's header names, as in `Time (UTC+09:00)` or `TimeGenerated [Local Time]`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{HOUR, MINUTE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeaderZone {
    /// How far the zone is ahead of UTC.
    Offset(i64),
    /// The zone is not UTC, and its name does not say by how much.
    Unclear,
}

static ZONE: LazyLock<Regex> = LazyLock::new(|| {
    // The sign of `Etc/GMT+9` is the other way round, and `+5.5` is no hours and minutes.
    let odd_offset = r"(?i:Etc/GMT|(?:UTC|GMT) ?[+−–-] ?[0-9]+[.,][0-9])";
    let offset = r"(?i:(?:UTC|GMT) ?|[ (\[])([+−–-]) ?([0-9]{1,2}):?([0-9]{2})?\b";
    let by_name = r"(?i:local|\b(?:pacific|mountain|central|eastern)\b|\b(?:[PMCE][SD]?T|[CEW]ES?T|MSK|SGT|HKT|BRT|[BIJK]ST)\b)|[A-Z]{1,2}[SD]T$";
    Regex::new(&format!("{odd_offset}|{offset}|{by_name}")).expect("the pattern is valid")
});
/// The start of a name in brackets, as in `Time (Tokyo)`.
static PROPER_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" [(\[][A-Z][A-Za-z]").expect("the pattern is valid"));
/// Words in brackets that name no place, as in `Time (ISO 8601)`.
static NO_PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)utc|gmt|zulu|universal|iso|rfc|epoch|unix|yy|mm|sec|min|hour|day|start|end")
        .expect("the pattern is valid")
});

/// Splits a header such as `Time (UTC+09:00)` into its name and its zone. `None` if it names no zone, or only UTC.
pub fn split(header: &str) -> Option<(String, HeaderZone)> {
    let header = header.replace('_', " ");
    let Some(found) = ZONE.captures(&header) else {
        return before_place_name(&header).map(|name| (name.to_owned(), HeaderZone::Unclear));
    };
    let [sign, hours, minutes] = [1, 2, 3].map(|group| found.get(group).map_or("", |part| part.as_str()));
    let offset = hours.parse::<i64>().unwrap_or(0) * HOUR + minutes.parse::<i64>().unwrap_or(0) * MINUTE;
    let zone = match sign {
        // Only the pattern for a plain offset captures a sign.
        "" => HeaderZone::Unclear,
        "+" => HeaderZone::Offset(offset),
        _ => HeaderZone::Offset(-offset),
    };
    Some((without_zone(&header, found.get_match().range()), zone))
}

/// The header up to its first bracket. With no bracket before the zone, only the zone is cut out.
fn without_zone(header: &str, zone: Range<usize>) -> String {
    match header.find(['(', '[']) {
        Some(bracket) if bracket <= zone.start => header[..bracket].to_owned(),
        _ => [&header[..zone.start], &header[zone.end..]].concat(),
    }
}

/// The `Time` of `Time (Tokyo)`. `None` if the header has no place in brackets.
fn before_place_name(header: &str) -> Option<&str> {
    let (name, in_brackets) = header.split_at(PROPER_NAME.find(header)?.start());
    if NO_PLACE.is_match(in_brackets) { None } else { Some(name) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_is_an_offset_or_unclear() {
        let zone = |header| split(header).map(|(name, zone)| (name.trim().to_lowercase(), zone));
        let offsets = [
            ("Time (UTC+09:00)", 540),
            ("time GMT-5", -300),
            ("Time (UTC – 05:00)", -300),
            ("Time [+0530]", 330),
            ("Time [(UTC+01:00) Paris]", 60),
        ];
        for (header, minutes) in offsets {
            assert_eq!(zone(header), Some(("time".into(), HeaderZone::Offset(minutes * MINUTE))), "{header}");
        }
        for header in [
            "Time [Local Time]",
            "LocalTime",
            "time_jst",
            "Time (America/New_York)",
            "Time (PDT)",
            "Time (Tokyo)",
            "timeJST",
            "Time (UTC+5.5)",
            "Time (Etc/GMT+9)",
        ] {
            assert_eq!(zone(header), Some(("time".into(), HeaderZone::Unclear)), "{header}");
        }
        for header in
            ["Time [UTC]", "eventTime", "bin(10m)", "time_dt", "timestamp-1", "Time (ISO 8601)", "Time (Hour)"]
        {
            assert_eq!(zone(header), None, "{header}");
        }
    }
}
