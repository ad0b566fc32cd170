//! Counts and account ids, as spreadsheets and locales rewrite them.

use std::borrow::Cow;

use crate::model::is_account_id;
use crate::words;

/// Far above any account's real count, and low enough that sums cannot overflow.
const LARGEST_COUNT: u64 = 1_000_000_000_000;

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The `12` of `12.00` or `12,0`. `None` unless there are decimals, and all are zero.
fn without_zero_decimals(text: &str) -> Option<&str> {
    let (whole, decimals) = text.rsplit_once(['.', ','])?;
    (is_digits(decimals) && decimals.bytes().all(|digit| digit == b'0')).then_some(whole)
}

/// How a column writes its numbers, which decides what `5.000` means.
#[derive(Clone, Copy)]
pub enum NumberStyle {
    /// `5.000` is five thousand.
    Usual,
    /// `5.000` is five.
    ThreeDecimals,
}

impl NumberStyle {
    /// A column has three decimals if every one of its values ends in `.000`.
    pub fn of_column<'a>(mut values: impl Iterator<Item = &'a str>) -> NumberStyle {
        if values.all(|value| value.ends_with(".000")) { NumberStyle::ThreeDecimals } else { NumberStyle::Usual }
    }
}

/// A whole number, with any separator of thousands and any decimals that are zero. `None` above `LARGEST_COUNT`.
pub fn whole_number(text: &str, style: NumberStyle) -> Option<u64> {
    parse_in_any_notation(text, style).filter(|&number| number <= LARGEST_COUNT)
}

/// Tries each way to write a whole number: `1000`, `1,000`, `1000.0` and `1.000E+03`.
fn parse_in_any_notation(text: &str, style: NumberStyle) -> Option<u64> {
    let with_zero_decimals = || without_zero_decimals(text).and_then(grouped_digits);
    // In this style `5.000` is five, so decimals come before `grouped_digits`, which would read five thousand.
    if let NumberStyle::ThreeDecimals = style
        && let Some(number) = with_zero_decimals()
    {
        return Some(number);
    }
    let plain: Option<u64> = text.parse().ok();
    plain.or_else(|| grouped_digits(text)).or_else(with_zero_decimals).or_else(|| exact_exponent(text))
}

/// Parses digits that may be grouped by any separator: `1,234,567`, or `12,34,567` as in India.
fn grouped_digits(text: &str) -> Option<u64> {
    let groups: Vec<&str> = text.split([',', '.', ' ', '\'', '’', '_', '\u{a0}', '\u{202f}']).collect();
    if let [first, middle @ .., last] = &groups[..] {
        let has_sizes_of_groups =
            first.len() <= 3 && middle.iter().all(|it| matches!(it.len(), 2 | 3)) && last.len() == 3;
        if !has_sizes_of_groups {
            return None;
        }
    }
    if !groups.iter().all(|group| is_digits(group)) {
        return None;
    }
    groups.concat().parse().ok()
}

/// Why `text` is no count.
pub fn bad_count(text: &str) -> String {
    match text.replace([',', ' ', '_'], "").parse::<f64>() {
        Ok(number) if number > LARGEST_COUNT as f64 => {
            format!("the count `{text}` is past the limit of {}", words::count(LARGEST_COUNT))
        }
        Ok(number) if number < 0.0 => format!("the count `{text}` is negative"),
        _ => format!("the count `{text}` is not a whole number; if a spreadsheet rounded it, export again"),
    }
}

/// Parses a whole number in scientific notation, only if every digit is there: `5.32234E+05`, but not `5.32E+05`.
fn exact_exponent(text: &str) -> Option<u64> {
    let (mantissa, exponent) = text.split_once(['E', 'e'])?;
    let digits_before_point = mantissa.find(['.', ',']).unwrap_or(mantissa.len());
    if digits_before_point != 1 {
        return None;
    }
    let digits = mantissa.replacen(['.', ','], "", 1);
    let whole_digits = exponent.parse::<usize>().ok()?.checked_add(1)?;
    let (whole, fraction) = digits.split_at_checked(whole_digits)?;
    let is_whole = fraction.bytes().all(|digit| digit == b'0');
    if is_whole { whole.parse().ok() } else { None }
}

/// An account id with its leading zeros back, or `None` if it was rounded to something like `4.7092E+11`.
pub fn account(text: &str) -> Option<Cow<'_, str>> {
    // A spreadsheet keeps a number as text by writing `'0123` or `="0123"`.
    let text = text.trim_start_matches(['\'', '=']).trim_matches('"');
    if is_account_id(text) || !text.starts_with(|first: char| first.is_ascii_digit()) {
        return Some(text.into());
    }
    if let Some(id) = whole_number(text, NumberStyle::Usual) {
        return Some(format!("{id:012}").into());
    }
    let is_rounded = text.contains(['E', 'e']) && text.replace(',', ".").parse::<f64>().is_ok();
    if is_rounded { None } else { Some(text.into()) }
}

/// Why `text`, under `header`, is no account id.
pub fn describe_rounded_account(header: &str, text: &str) -> String {
    format!(
        "a spreadsheet turned the account id in `{header}` into {text}, which cannot be undone; give it with --account, or export again"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_survive_any_locale() {
        for text in [
            "852102",
            "852,102",
            "852.102",
            "852 102",
            "852'102",
            "8,52,102",
            "852102.0",
            "852.102,00",
            "852,102.00",
            "8.521020E+05",
        ] {
            assert_eq!(whole_number(text, NumberStyle::Usual), Some(852_102), "{text}");
        }
        assert_eq!(whole_number("5.000", NumberStyle::ThreeDecimals), Some(5));
        assert_eq!(whole_number("5.000", NumberStyle::Usual), Some(5000));
        for text in ["8.52E+05", "1.5", "-3", "12,34", "", "99999999999999999999"] {
            assert_eq!(whole_number(text, NumberStyle::Usual), None, "{text}");
        }
    }

    #[test]
    fn an_account_id_is_restored_or_known_to_be_lost() {
        for text in ["012345678901", "12345678901", "12345678901.0", "'012345678901", "=\"012345678901\""] {
            assert_eq!(account(text).as_deref(), Some("012345678901"), "{text}");
        }
        assert_eq!(account("4.7092E+11"), None);
    }
}
