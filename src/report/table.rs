//! Rows in each of the four formats.

use anyhow::Result;
use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use super::text::{self, WIDTH};
use super::{Style, escape};
use crate::model::report::Table;
use crate::words;

/// No column is cut narrower than this, even if the table then does not fit.
const NARROWEST: usize = 20;
const COLUMN_GAP: &str = "  ";

pub fn json(table: &Table) -> Result<String> {
    let object = |row: &Vec<Value>| table.columns.iter().cloned().zip(row.iter().cloned()).collect();
    let objects: Vec<Map<String, Value>> = table.rows.iter().map(object).collect();
    super::json::json(&objects)
}

pub fn csv(table: &Table) -> Result<String> {
    let mut out = csv::Writer::from_writer(Vec::new());
    out.write_record(table.columns.iter().map(|name| escape::spreadsheet(name)))?;
    for row in &table.rows {
        out.write_record(row.iter().map(|cell| match cell {
            Value::Null => String::new(),
            Value::String(text) => escape::spreadsheet(text),
            other => escape::plain(&other.to_string()),
        }))?;
    }
    Ok(String::from_utf8(out.into_inner()?)?)
}

/// A cell as people read it: `1,200`, `0.25`, or `-` for null.
fn readable(cell: &Value) -> String {
    match cell {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => readable_number(other).unwrap_or_else(|| other.to_string()),
    }
}

/// `None` if the cell is best left as JSON spells it: it is no number, a negative integer, or a tiny fraction.
fn readable_number(cell: &Value) -> Option<String> {
    if let Some(whole) = cell.as_u64() {
        return Some(words::count(whole));
    }
    let number = cell.as_f64()?;
    let is_whole = number >= 0.0 && number.fract() == 0.0;
    if is_whole || number >= 100.0 {
        return Some(words::count(number.round() as u64));
    }
    let shows_in_two_decimals = cell.is_f64() && number.abs() >= 0.01;
    shows_in_two_decimals.then(|| format!("{number:.2}"))
}

/// A number, or a figure such as `64%` or `$3.50`.
fn is_figure(cell: &Value) -> bool {
    const LONGEST_SHARE: usize = 7;
    const LONGEST_PRICE: usize = 11;
    let Some(text) = cell.as_str() else { return cell.is_number() };
    let is_share = text.len() <= LONGEST_SHARE && text.ends_with('%');
    let is_money = text.len() <= LONGEST_PRICE && text.trim_start_matches(['<', '+', '-']).starts_with('$');
    is_share || is_money
}

/// For each column, whether it has figures, which line up on the right.
fn numeric_columns(table: &Table) -> Vec<bool> {
    let has_figure = |column: usize| table.rows.iter().any(|row| is_figure(&row[column]));
    (0..table.columns.len()).map(has_figure).collect()
}

pub(super) fn markdown_row(cells: impl Iterator<Item = String>) -> String {
    let cells: Vec<String> = cells.map(|cell| escape::table_cell(&cell)).collect();
    format!("| {} |\n", cells.join(" | "))
}

fn markdown_cell(cell: &Value, is_numeric: bool) -> String {
    let text = readable(cell);
    if is_numeric || cell.is_null() { escape::markdown(&text) } else { escape::code(&text) }
}

pub fn markdown(table: &Table) -> String {
    let numeric = numeric_columns(table);
    let mut out = markdown_row(table.columns.iter().map(|name| escape::markdown(name)));
    out += &markdown_row(numeric.iter().map(|is_numeric| if *is_numeric { "--:" } else { "---" }.to_owned()));
    for row in &table.rows {
        out += &markdown_row(row.iter().zip(&numeric).map(|(cell, is_numeric)| markdown_cell(cell, *is_numeric)));
    }
    out
}

/// The width of each column's widest cell. For a terminal, the widest columns are narrowed until the table fits.
fn column_widths(lines: &[Vec<String>], style: Style) -> Vec<usize> {
    let mut widths = vec![0; lines[0].len()];
    for line in lines {
        for (width, cell) in widths.iter_mut().zip(line) {
            *width = escape::plain(cell).width().max(*width);
        }
    }
    if style.is_terminal {
        narrow_to_fit(&mut widths);
    }
    widths
}

/// Takes from the widest column until the table fits, or no column can be narrower.
fn narrow_to_fit(widths: &mut [usize]) {
    let gaps = COLUMN_GAP.len() * widths.len().saturating_sub(1);
    while widths.iter().sum::<usize>() + gaps > WIDTH {
        match widths.iter_mut().max() {
            Some(widest) if *widest > NARROWEST => *widest -= 1,
            _ => return,
        }
    }
}

pub fn text(table: &Table, style: Style) -> String {
    let mut lines: Vec<Vec<String>> = vec![table.columns.iter().map(|name| name.to_uppercase()).collect()];
    lines.extend(table.rows.iter().map(|row| row.iter().map(readable).collect()));
    let widths = column_widths(&lines, style);
    let numeric = numeric_columns(table);
    let mut out = String::new();
    for (number, cells) in lines.iter().enumerate() {
        let line = aligned_line(cells, &widths, &numeric);
        let is_header = number == 0;
        out += &if is_header { style.dim(&line) } else { line };
        out.push('\n');
    }
    out
}

/// The cells side by side, each cut or padded to its column's width.
fn aligned_line(cells: &[String], widths: &[usize], numeric: &[bool]) -> String {
    let mut aligned = Vec::new();
    for (column, cell) in cells.iter().enumerate() {
        let width = widths[column];
        let cell = text::fit(cell, width);
        aligned.push(if numeric[column] { text::align_right(&cell, width) } else { text::align_left(&cell, width) });
    }
    aligned.join(COLUMN_GAP).trim_end().to_owned()
}
