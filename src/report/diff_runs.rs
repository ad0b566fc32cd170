//! The result of `diff --before --after`. As Markdown it is a comment for a pull request.

use anyhow::Result;
use serde_json::{Value, json};

use super::Printable;
use super::document::Document;
use super::json::MergedJson;
use crate::model::diff_runs::{Movement, RateChange, Run, Runs};
use crate::model::report::Table;
use crate::words::{self, about, count};

pub fn note_of_run(name: &str, note: &str) -> String {
    format!("{name}: {note}")
}

/// A warning that a run's length, and so its hourly rates, cannot be trusted.
/// `is_coarse` if its times are only those of counts, and `is_assumed` if it has no times at all.
pub fn note_on_times(is_coarse: bool, is_assumed: bool) -> Option<String> {
    let note = if is_assumed {
        "An export has no times, so its length is assumed. Give --period, or compare --per an operation."
    } else if is_coarse {
        "Counts tell a run's length only to the hour or so, and a short run then looks slower than it was. Consider --per."
    } else {
        return None;
    };
    Some(note.into())
}

/// A warning for when the run after took longer for each call of `per`, by more than the allowed growth.
pub fn note_on_pace(per: &str) -> String {
    format!(
        "The second run took longer for each {per}, which inflates the calls of anything that polls on a timer. Compare those without --per."
    )
}

/// The change in one operation of a caller, or in the whole caller if `operation` is `None`.
pub struct ChangeRow<'a> {
    pub caller: &'a str,
    pub operation: Option<&'a str>,
    pub shift: &'a RateChange,
}

impl ChangeRow<'_> {
    pub fn name(&self) -> String {
        format!("{} {}", self.caller, self.operation.unwrap_or("(all operations)"))
    }
}

/// A row for each caller's operation that is not steady.
/// The rows past the allowed growth come first, and within each group the largest changes do.
pub fn changes(runs: &Runs) -> Vec<ChangeRow<'_>> {
    let mut rows = Vec::new();
    for it in &runs.callers {
        for own in it.operations.iter().filter(|own| own.shift.status != Movement::Steady) {
            rows.push(ChangeRow { caller: &it.caller, operation: Some(&own.operation), shift: &own.shift });
        }
        // The caller as a whole gets a row only if it is past the allowed growth while none of its operations is.
        if it.shift.exceeds && it.operations.iter().all(|own| !own.shift.exceeds) {
            rows.push(ChangeRow { caller: &it.caller, operation: None, shift: &it.shift });
        }
    }
    let size = |it: &ChangeRow| (it.shift.after_rate - it.shift.before_rate).abs();
    rows.sort_by(|a, b| b.shift.exceeds.cmp(&a.shift.exceeds).then(size(b).total_cmp(&size(a))));
    rows
}

pub fn unit(runs: &Runs) -> String {
    runs.per.as_ref().map_or("an hour".into(), |operation| format!("for each {operation}"))
}

/// `150%` for 1.5 or -1.5. Unlike [`words::percent`], it can be over 100%.
fn growth_percent(growth: f64) -> String {
    format!("{}%", count((growth.abs() * 100.0).round() as u64))
}

pub fn change(shift: &RateChange) -> String {
    match (shift.status, shift.growth) {
        (Movement::Vanished, _) => "vanished".into(),
        (_, Some(growth)) => format!("{}{}", if growth < 0.0 { "-" } else { "+" }, growth_percent(growth)),
        (_, None) => "new".into(),
    }
}

/// `from 100 to 250 calls an hour (+150%)`.
fn figures(runs: &Runs, shift: &RateChange) -> String {
    format!("from {} to {} calls {} ({})", about(shift.before_rate), about(shift.after_rate), unit(runs), change(shift))
}

pub fn summary(runs: &Runs) -> String {
    let allowed = growth_percent(runs.allowed_growth);
    let rows = changes(runs);
    let exceeding: Vec<&ChangeRow> = rows.iter().filter(|row| row.shift.exceeds).collect();
    if let [first, rest @ ..] = &exceeding[..] {
        let more = if rest.is_empty() { String::new() } else { format!(", as did {} more", count(rest.len() as u64)) };
        return format!("{} went {}, past the {allowed} allowed{more}.", first.name(), figures(runs, first.shift));
    }
    let total = figures(runs, &runs.total);
    if runs.exceeded {
        return format!("All calls together went {total}, past the {allowed} allowed.");
    }
    match rows.iter().find(|row| row.shift.status == Movement::Unclear) {
        Some(unclear) => format!(
            "Nothing clearly grew by more than {allowed}. {} went {}, but its calls come in bursts, and these runs are too short to be sure.",
            unclear.name(),
            figures(runs, unclear.shift)
        ),
        None => format!("Nothing grew by more than {allowed}, allowing for chance. All calls went {total}."),
    }
}

pub fn describe_runs(runs: &Runs) -> String {
    let before = describe_run(runs, &runs.before, runs.total.before_calls);
    let after = describe_run(runs, &runs.after, runs.total.after_calls);
    format!("Before: {before}. After: {after}.")
}

/// `old.json, 1,200 calls in 3 h, 40 of them ec2.RunInstances`.
fn describe_run(runs: &Runs, run: &Run, calls: u64) -> String {
    let mut description = format!("{}, {} in {}", run.name, words::plural(calls, "call"), words::hours(run.hours));
    if let Some(operation) = &runs.per {
        // With --per, the divisor is the number of calls of that operation.
        description += &format!(", {} of them {operation}", count(run.divisor as u64));
    }
    description
}

impl Printable for Runs {
    fn document(&self, limit: usize) -> Document {
        let changes = changes(self);
        let mut document = Document::default();
        document.verdict(Some(if self.exceeded { "worse" } else { "ok" }), summary(self));
        document.paragraph(describe_runs(self));
        if !changes.is_empty() {
            let columns = ["before", "after", "change", "too much", "caller", "operation"];
            let table = Table::new(&columns, changes.iter().take(limit).map(readable_row));
            document.table(table.without_empty(&["too much"]));
        }
        document.paragraph(footnote(self, changes.len().saturating_sub(limit)));
        document.notes(&self.notes);
        document
    }

    fn json(&self, _: usize) -> Result<String> {
        super::json(&MergedJson { data: self, extra: json!({"summary": summary(self)}) })
    }

    /// Every operation of every caller.
    fn rows(&self, _: usize) -> Table {
        let mut rows = Vec::new();
        for caller in &self.callers {
            for it in &caller.operations {
                let RateChange { status, exceeds, before_calls, after_calls, before_rate, after_rate, growth } =
                    it.shift;
                rows.push(json!([
                    caller.caller,
                    it.operation,
                    status,
                    exceeds,
                    before_calls,
                    after_calls,
                    before_rate,
                    after_rate,
                    growth
                ]));
            }
        }
        let columns = "caller operation status exceeds before_calls after_calls before_rate after_rate growth";
        Table::new(&Vec::from_iter(columns.split(' ')), rows)
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn readable_row(row: &ChangeRow) -> Value {
    let too_much = match row.shift {
        RateChange { exceeds: true, .. } => Some("yes"),
        RateChange { status: Movement::Unclear, .. } => Some("unclear"),
        _ => None,
    };
    let operation = row.operation.unwrap_or("(all)");
    json!([row.shift.before_rate, row.shift.after_rate, change(row.shift), too_much, row.caller, operation])
}

fn footnote(runs: &Runs, changes_not_shown: usize) -> String {
    let operations = runs.callers.iter().flat_map(|caller| &caller.operations);
    let steady = operations.filter(|it| it.shift.status == Movement::Steady).count();
    let mut footnote =
        format!("Rates are calls {}. Left out as unchanged: {}.", unit(runs), words::plural(steady as u64, "row"));
    if changes_not_shown > 0 {
        let changes = words::plural(changes_not_shown as u64, "more change");
        footnote += &format!(" Not shown: {changes}; --limit 0 shows all.");
    }
    footnote
}
