//! Numbers and lengths of time as sentences spell them.

use crate::model::{DAY, HOUR, MINUTE, SECOND};

/// `1,062,026`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 call`, `2,500 calls`.
pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `1 member`, `2.5 members`.
pub fn amount(value: f64, noun: &str) -> String {
    let figure = about(value);
    format!("{figure} {noun}{}", if figure == "1" { "" } else { "s" })
}

/// An estimate, to three figures at most: `49,700`, `6`, `0.4`.
pub fn about(value: f64) -> String {
    if value > 0.0 && value < 0.05 {
        return "<0.1".into();
    }
    // What rounds to under ten has one decimal.
    if value < 9.95 {
        return format!("{:.1}", value.max(0.0)).trim_end_matches(".0").to_owned();
    }
    // The place value of the third figure.
    let unit = 10f64.powi((value.log10().floor() as i32 - 2).max(0));
    count(((value / unit).round() * unit) as u64)
}

/// `64%`, `0.03%`. A share above 0 is never shown as `0%`, nor one below 1 as `100%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        value if value <= 0.0 => "0%".into(),
        value if value < 0.01 => "<0.01%".into(),
        value if value < 0.095 => format!("{value:.2}%"),
        value if value < 0.95 => format!("{value:.1}%"),
        value if value < 99.5 => format!("{value:.0}%"),
        value if value < 100.0 => format!("{:.1}%", value.min(99.9)),
        _ => "100%".into(),
    }
}

pub const HALF_A_CENT: f64 = 0.005;

/// `$1,240`, `$3.50`, `<$0.01`.
pub fn dollars(usd: f64) -> String {
    if usd >= 100.0 - HALF_A_CENT {
        return format!("${}", count(usd.round() as u64));
    }
    if usd > 0.0 && usd < HALF_A_CENT {
        return "<$0.01".into();
    }
    // An empty sum is negative zero, which would be shown with its sign.
    format!("${:.2}", usd.abs())
}

/// `45 min`, `48 h`, `14 days`.
pub fn duration(micros: i64) -> String {
    let (unit, name) = if micros < MINUTE {
        (SECOND, "s")
    } else if micros < 2 * HOUR && micros != HOUR {
        (MINUTE, "min")
    } else if micros <= 4 * DAY {
        (HOUR, "h")
    } else {
        (DAY, "days")
    };
    format!("{} {name}", about(micros as f64 / unit as f64))
}

pub fn hours(hours: f64) -> String {
    duration((hours * HOUR as f64).round() as i64)
}

/// A server's time: `12 ms`, `9.3 s`, `45 min`.
pub fn seconds(seconds: f64) -> String {
    if seconds < 0.95 { format!("{} ms", about(seconds * 1000.0)) } else { duration((seconds * SECOND as f64) as i64) }
}

/// A phrase with a capital and a full stop.
pub fn sentence(phrase: &str) -> String {
    capitalised(phrase) + "."
}

pub fn capitalised(phrase: &str) -> String {
    let mut letters = phrase.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// `a, b and 3 more`, where `shown` is 2.
pub fn some_of(items: &[String], shown: usize) -> String {
    match items.split_at_checked(shown) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), count(rest.len() as u64))
        }
        _ => items.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_keeps_the_meaning() {
        assert_eq!([0.0, 0.44, 6.0, 9.96, 49_662.0].map(about), ["0", "0.4", "6", "10", "49,700"]);
        assert_eq!([0.0003, 0.644, 0.9999, 1.0].map(percent), ["0.03%", "64%", "99.9%", "100%"]);
        assert_eq!([11 * MINUTE, HOUR, 48 * HOUR, 14 * DAY].map(duration), ["11 min", "1 h", "48 h", "14 days"]);
    }
}
