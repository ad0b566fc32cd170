//! An account's leaderboard for a terminal: two lines for each caller, then the totals.

use unicode_width::UnicodeWidthStr;

use super::leaderboard::{self, Column};
use super::text::{self, WIDTH};
use super::{Style, escape};
use crate::model::report::{Account, Caller, Report};
use crate::model::{Finding, ratio};
use crate::words::{count, percent, plural};

const OPERATIONS_SHOWN: usize = 2;
const GAP: &str = "  ";

pub fn render(report: &Report, account: &Account, style: Style, limit: usize) -> String {
    let callers = leaderboard::leading_callers(account, limit);
    let mut columns = leaderboard::columns(account, &callers);
    let calls_column = &columns[0];
    let width_of_calls = width(calls_column);
    // A column that the input cannot fill gives its room to the names.
    columns.retain(Column::has_figures);
    let headings = side_by_side(&columns, |column| column.heading.to_uppercase());
    let mut out = style.dim(&format!("{headings}CALLER and its top operations")) + "\n";
    for (row, caller) in callers.iter().enumerate() {
        let figures = side_by_side(&columns, |column| column.cells[row].clone());
        let finding = report.findings.iter().find(|finding| Some(&finding.id) == caller.finding.as_ref());
        out += &first_line(figures, caller, finding, style);
        out += &second_line(caller, headings.len() + GAP.len(), style);
    }
    out + &totals(account, &callers, width_of_calls)
}

fn width(column: &Column) -> usize {
    column.cells.iter().map(|cell| cell.width()).fold(column.heading.len(), usize::max)
}

/// The figures of one line: a cell from each column, aligned to the right.
fn side_by_side(columns: &[Column], cell_of: impl Fn(&Column) -> String) -> String {
    let cells: Vec<String> = columns.iter().map(|column| text::align_right(&cell_of(column), width(column))).collect();
    format!("{GAP}{}{GAP}", cells.join(GAP))
}

/// The caller's figures and name. A culprit's name is never cut: if it does not fit, it gets a line to itself.
fn first_line(figures: String, caller: &Caller, finding: Option<&Finding>, style: Style) -> String {
    let room = WIDTH.saturating_sub(figures.width());
    let Some(finding) = finding else { return figures + &style.fit(&caller.caller, room) + "\n" };
    let name = format!("{} [{}]", escape::plain(&caller.caller), finding.id);
    let line = if style.is_terminal && name.width() > room {
        format!("{}\n{}", figures.trim_end(), text::align_right(&name, WIDTH))
    } else {
        figures + &name
    };
    style.severity(finding.severity, &line) + "\n"
}

/// The caller's trend, and its top operations from the column `indent`. On a terminal, an operation that is too long
/// for that room starts further left, and is shortened only if it would run into the trend.
fn second_line(caller: &Caller, indent: usize, style: Style) -> String {
    let sparkline = if style.is_terminal { text::sparkline(&caller.trend) } else { String::new() };
    let trend = format!("{GAP}{sparkline}{GAP}");

    let normal_room = WIDTH.saturating_sub(indent);
    let unshortened = top_operations(caller, normal_room);

    let widest_room = WIDTH.saturating_sub(trend.width());
    let operations = style.fit(&unshortened, widest_room);

    let last_start_that_fits = WIDTH.saturating_sub(operations.width());
    let start = if style.is_terminal { indent.min(last_start_that_fits) } else { indent };
    style.dim(&(text::align_left(&trend, start) + &operations)) + "\n"
}

/// The busiest operation, however long, and the next if both fit in `room`.
fn top_operations(caller: &Caller, room: usize) -> String {
    let mut line = String::new();
    for operation in leaderboard::top_operations(caller).iter().take(OPERATIONS_SHOWN) {
        let share = percent(ratio(operation.calls as f64, caller.totals.calls as f64));
        let entry = format!("{} {share}", operation.label());
        if line.is_empty() {
            line = entry;
        } else if line.width() + ", ".len() + entry.width() <= room {
            line += &format!(", {entry}");
        }
    }
    line
}

/// The closing lines: the calls of the callers not shown, those that rules hide, and all of the account's.
fn totals(account: &Account, shown: &[&Caller], width_of_calls: usize) -> String {
    let all = account.totals.calls;
    let shown_calls: u64 = shown.iter().map(|caller| caller.totals.calls).sum();
    let more_callers = plural((account.callers.len() - shown.len()) as u64, "more caller");
    let lines = [
        (all - account.hidden_calls - shown_calls, format!("{more_callers}; --limit 0 shows them")),
        (account.hidden_calls, "hidden by rules".into()),
        (all, "in all".into()),
    ];
    let width = (GAP.len() + width_of_calls).max(count(all).len());
    let mut out = String::new();
    for (calls, label) in lines.into_iter().filter(|(calls, _)| *calls > 0) {
        out += &format!("{:>width$}{GAP}{label}\n", count(calls));
    }
    out
}
