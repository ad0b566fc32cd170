//! The result of `diff --before --after`. As Markdown it is a comment for a pull request.

use serde_json::json;

use super::json::Worded;
use super::text::{self, Style};
use super::{escape, notes, table};
use crate::model::report::Table;
use crate::model::runs::{Movement, Run, Runs, Shift};
use crate::words::{self, about, count};

pub fn note_of_run(name: &str, note: &str) -> String {
    format!("{name}: {note}")
}

/// What a run's times cannot tell.
pub fn note_on_times(is_coarse: bool, is_assumed: bool) -> Option<String> {
    let what = match (is_assumed, is_coarse) {
        (true, _) => "An export has no times, so its length is assumed. Give --period, or compare --per an operation.",
        (_, true) => {
            "Counts tell a run's length only to the hour or so, and a short run then looks slower than it was. Consider --per."
        }
        _ => return None,
    };
    Some(what.into())
}

/// For runs whose time for each call of `per` differs by more than the allowed growth.
pub fn note_on_pace(per: &str) -> String {
    format!(
        "The run after took longer for each {per}, so whatever polls on a timer has grown by that alone. Compare those without --per."
    )
}

/// A caller's operation, or with none the whole caller.
pub struct ShiftRow<'a> {
    pub caller: &'a str,
    pub operation: Option<&'a str>,
    pub shift: &'a Shift,
}

impl ShiftRow<'_> {
    pub fn name(&self) -> String {
        format!("{} {}", self.caller, self.operation.unwrap_or("(all operations)"))
    }
}

/// All that is not steady, with what is past the allowed growth first. A caller has a row only if it says more than its operations.
pub fn changes(runs: &Runs) -> Vec<ShiftRow<'_>> {
    let mut rows = Vec::new();
    for it in &runs.callers {
        let own = it.operations.iter().map(|op| ShiftRow {
            caller: &it.caller,
            operation: Some(&op.operation),
            shift: &op.shift,
        });
        let adds = it.shift.exceeds && it.operations.iter().all(|op| !op.shift.exceeds);
        rows.extend(own.filter(|row| row.shift.status != Movement::Steady));
        rows.extend(adds.then_some(ShiftRow { caller: &it.caller, operation: None, shift: &it.shift }));
    }
    let size = |it: &ShiftRow| (it.shift.after_rate - it.shift.before_rate).abs();
    rows.sort_by(|a, b| b.shift.exceeds.cmp(&a.shift.exceeds).then(size(b).total_cmp(&size(a))));
    rows
}

pub fn unit(runs: &Runs) -> String {
    runs.per.as_ref().map_or("an hour".into(), |operation| format!("for each {operation}"))
}

fn share(growth: f64) -> String {
    format!("{}%", count((growth.abs() * 100.0).round() as u64))
}

pub fn change(shift: &Shift) -> String {
    match (shift.status, shift.growth) {
        (Movement::Vanished, _) => "vanished".into(),
        (_, Some(growth)) => format!("{}{}", if growth < 0.0 { "-" } else { "+" }, share(growth)),
        (_, None) => "new".into(),
    }
}

pub fn summary(runs: &Runs) -> String {
    let (allowed, unit, rows) = (share(runs.allowed_growth), unit(runs), changes(runs));
    let past: Vec<&ShiftRow> = rows.iter().filter(|row| row.shift.exceeds).collect();
    let figures = |it: &Shift| {
        format!("from {} to {} calls {unit} ({})", about(it.before_rate), about(it.after_rate), change(it))
    };
    match &past[..] {
        [] if runs.exceeded => format!("All calls together went {}, past the {allowed} allowed.", figures(&runs.total)),
        [] => match rows.iter().find(|row| row.shift.status == Movement::Unclear) {
            Some(it) => format!(
                "Nothing clearly grew by more than {allowed}. {} went {}, but in bursts, which these runs are too short to tell from chance.",
                it.name(),
                figures(it.shift)
            ),
            None => format!(
                "Nothing grew by more than {allowed} past counting noise. All calls went {}.",
                figures(&runs.total)
            ),
        },
        [first, rest @ ..] => {
            let more =
                if rest.is_empty() { String::new() } else { format!(", as did {} more", count(rest.len() as u64)) };
            format!("{} went {}, past the {allowed} allowed{more}.", first.name(), figures(first.shift))
        }
    }
}

pub fn lengths(runs: &Runs) -> String {
    let side = |run: &Run, calls: u64| {
        let divisor = runs.per.as_ref().map(|operation| format!(", {} of them {operation}", count(run.divisor as u64)));
        format!(
            "{}, {} in {}{}",
            run.name,
            words::plural(calls, "call"),
            words::hours(run.hours),
            divisor.unwrap_or_default()
        )
    };
    format!(
        "Before: {}. After: {}.",
        side(&runs.before, runs.total.before_calls),
        side(&runs.after, runs.total.after_calls)
    )
}

pub fn document(runs: &Runs) -> impl serde::Serialize {
    Worded { data: runs, words: json!({"summary": summary(runs)}) }
}

/// Every operation of every caller.
pub fn rows(runs: &Runs) -> Table {
    let rows = runs.callers.iter().flat_map(|caller| {
        caller.operations.iter().map(|it| {
            let Shift { status, exceeds, before_calls, after_calls, before_rate, after_rate, growth } = it.shift;
            json!([
                caller.caller,
                it.operation,
                status,
                exceeds,
                before_calls,
                after_calls,
                before_rate,
                after_rate,
                growth
            ])
        })
    });
    let columns = "caller operation status exceeds before_calls after_calls before_rate after_rate growth";
    Table::new(&Vec::from_iter(columns.split(' ')), rows)
}

/// The first `limit` changes, and a line on the rest.
fn readable(runs: &Runs, limit: usize) -> (Option<Table>, String) {
    let rows = changes(runs);
    let row = |it: &ShiftRow| {
        let mark = it.shift.exceeds.then_some("yes").or((it.shift.status == Movement::Unclear).then_some("unclear"));
        json!([
            it.shift.before_rate,
            it.shift.after_rate,
            change(it.shift),
            mark,
            it.caller,
            it.operation.unwrap_or("(all)")
        ])
    };
    let table =
        Table::new(&["before", "after", "change", "too much", "caller", "operation"], rows.iter().take(limit).map(row));
    let steady =
        runs.callers.iter().flat_map(|it| &it.operations).filter(|it| it.shift.status == Movement::Steady).count();
    let more = (rows.len() > limit).then(|| {
        format!(" Not shown: {}; --limit 0 shows all.", words::plural((rows.len() - limit) as u64, "more change"))
    });
    let rest = format!(
        "Rates are calls {}. Callers' operations that are steady: {}.{}",
        unit(runs),
        count(steady as u64),
        more.unwrap_or_default()
    );
    ((!rows.is_empty()).then(|| table.without_empty(&["too much"])), rest)
}

pub fn text(runs: &Runs, style: Style, limit: usize) -> String {
    let ((rows, rest), lead) = (readable(runs, limit), if runs.exceeded { "WORSE  " } else { "OK  " });
    let rows = rows.map(|rows| table::text(&rows, style) + "\n").unwrap_or_default();
    let verdict = style.bold(text::wrap(lead, &summary(runs)).trim_end());
    format!(
        "{verdict}\n\n{}\n{rows}{}{}",
        text::wrap("", &lengths(runs)),
        text::wrap("", &rest),
        notes::text(&runs.notes, style)
    )
}

pub fn markdown(runs: &Runs, limit: usize) -> String {
    let (rows, rest) = readable(runs, limit);
    let rows = rows.map(|rows| table::markdown(&rows) + "\n").unwrap_or_default();
    let [verdict, lengths, rest] = [summary(runs), lengths(runs), rest].map(|text| escape::markdown(text.trim()));
    format!("**{verdict}**\n\n{rows}{lengths} {rest}\n{}", notes::markdown(&runs.notes))
}
