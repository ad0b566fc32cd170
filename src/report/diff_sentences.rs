//! The sentences of `diff`.

use crate::model::diff::{CallerChange, Comparison, OperationChange, SecondsPerCall, Verdict, Wait};
use crate::model::{DAY, Time, Window};
use crate::words::{self, about};

pub const MAY_COME_BACK: &str = "If nobody changed anything, it has only stopped, and may come back.";
pub const COUNTS_SPAN_CHANGE: &str = "Counts that span the change are left out of both before and after.";

/// Says which time was used, as `--at` was not given.
pub fn assumed_time_of_change(id: &str, moment: Time, is_last_seen: bool) -> String {
    let when = if is_last_seen { "last seen" } else { "first reported" };
    format!("This compares before and after {}, when {id} was {when}. --at sets another time.", moment.readable())
}

pub fn ended_before_change(id: &str, last_seen: Time) -> String {
    let last_seen = last_seen.readable();
    format!("{id} was last seen at {last_seen}, before this change, so it may have ended by itself, and may come back.")
}

pub fn still_going(id: &str, last_seen: Time) -> String {
    let last_seen = last_seen.readable();
    format!(
        "{id} is not fixed: it is still going at {last_seen}. To see whether a change reduced it, give the time of that change with --at"
    )
}

pub fn no_such_finding(id: &str, window: Window, has_time_of_change: bool) -> String {
    let hint = if has_time_of_change { "" } else { "; if it has been fixed, give the time of the fix with --at" };
    format!("there is no finding `{id}` in {window}, and no run on this store has announced it{hint}")
}

/// A warning for a change that the time of day could have made.
pub fn time_of_day(comparison: &Comparison) -> Option<String> {
    const WARNING: &str = "Before and after cover different hours, so the time of day may be part of this change.";
    let first = comparison.operations.first()?;
    let has_changed = !matches!(first.verdict, Verdict::Unchanged | Verdict::TooEarly);
    let is_judged_by_rate = first.seconds_per_call.is_none();
    let allows_for_time_of_day = first.same_hours.is_some() || comparison.after.length() >= DAY;
    if has_changed && is_judged_by_rate && !allows_for_time_of_day { Some(WARNING.into()) } else { None }
}

pub fn label(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Fixed => "fixed",
        Verdict::Reduced => "reduced",
        Verdict::Moved => "moved to another caller",
        Verdict::Worse => "worse",
        Verdict::Unchanged => "unchanged",
        Verdict::TooEarly => "too early",
    }
}

/// `worker`, or `rest of worker` for the calls that the filter leaves out.
pub fn caller_label(row: &CallerChange) -> String {
    format!("{}{}", if row.is_rest { "rest of " } else { "" }, row.caller)
}

/// The member's name if the calls are only one member's, and otherwise the caller's.
pub fn member_or_caller(row: &CallerChange) -> String {
    row.member.clone().unwrap_or_else(|| caller_label(row))
}

/// The caller that the verdict is about.
fn judged_caller(change: &OperationChange) -> &CallerChange {
    &change.callers[0]
}

/// The caller that took over the calls, if they moved.
fn successor(change: &OperationChange) -> Option<&CallerChange> {
    // The other callers follow the judged caller, with the largest gain first.
    if change.verdict == Verdict::Moved { change.callers.get(1) } else { None }
}

/// The verdict on one operation, with the figures behind it.
pub fn of_operation(comparison: &Comparison, change: &OperationChange) -> String {
    let operation = &change.operation;
    if let Some(wait) = change.wait {
        return format!("It is too early to judge {operation}: {}.", reason_to_wait(comparison, wait));
    }
    if let Some(seconds) = change.seconds_per_call {
        return of_cheaper_calls(change, seconds);
    }
    if let Some(successor) = successor(change) {
        return of_moved_calls(change, successor);
    }
    format!("{operation} is {}: {}.", label(change.verdict), rates(change))
}

/// The verdict on calls that are as many as before, but quicker. Only such a change has `seconds_per_call`.
fn of_cheaper_calls(change: &OperationChange, seconds: SecondsPerCall) -> String {
    let operation = &change.operation;
    let verdict = label(change.verdict);
    let caller = member_or_caller(judged_caller(change));
    let before = words::seconds(seconds.before);
    let after = words::seconds(seconds.after);
    format!(
        "{operation} is {verdict}: {caller} makes about as many calls, but each takes the server {after}, down from {before}."
    )
}

fn of_moved_calls(change: &OperationChange, successor: &CallerChange) -> String {
    let operation = &change.operation;
    let rates = rates(change);
    let name = caller_label(successor);
    let before = about(successor.change.before());
    let after = about(successor.change.after());
    format!("{operation} is not fixed but moved to another caller: {rates}; and {name}, from {before} to {after}.")
}

fn reason_to_wait(comparison: &Comparison, wait: Wait) -> String {
    match wait {
        Wait::NoDataBefore => "there is no data before the change".into(),
        Wait::NoDataAfter => "there is no data after the change".into(),
        Wait::Short { hours } => format!("only {} of data follows the change", words::hours(hours)),
        Wait::Patchy { hours } => {
            let length = words::duration(comparison.after.length());
            format!("the logs cover only {} of the {length} after the change", words::hours(hours))
        }
        Wait::PausedBefore => "the caller has paused for this long before".into(),
    }
}

/// `worker went from 900 calls an hour before to 10; all callers together, from 950 to 60`.
fn rates(change: &OperationChange) -> String {
    let judged = judged_caller(change);
    let (unit, own, total) = match change.failures {
        Some(failures) => ("failures", failures.of_subject, failures.of_everyone),
        None => ("calls", judged.change, change.total),
    };
    let when = match change.same_hours {
        Some(hours) => format!("in the same hours of {}", hours.start.date()),
        None => "before".into(),
    };
    format!(
        "{} went from {} {unit} an hour {when} to {}; all callers together, from {} to {}",
        member_or_caller(judged),
        about(own.before()),
        about(own.after()),
        about(total.before()),
        about(total.after())
    )
}

pub fn summary(comparison: &Comparison) -> String {
    let first = comparison.operations.first();
    first.map_or("There are no matching calls on either side.".into(), |first| of_operation(comparison, first))
}
