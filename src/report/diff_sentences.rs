//! The sentences of `diff`.

use crate::model::diff::{CallerChange, Comparison, OperationChange, Verdict, Wait};
use crate::model::{DAY, Time, Window};
use crate::words::{self, about};

pub const STRADDLED: &str = "Counts that span the moment of the change are on neither side.";

/// Says which moment stood in for `--at`.
pub fn moment_taken(id: &str, moment: Time, is_last_seen: bool) -> String {
    let moment = moment.readable();
    if is_last_seen {
        format!(
            "The change is taken to be at {moment}, when {id} was last seen; --at gives another time. If nobody changed anything, it has only stopped, and may come back."
        )
    } else {
        format!("The change is taken to be at {moment}, when {id} was first seen; --at gives another time.")
    }
}

pub fn still_going(id: &str, last_seen: Time) -> String {
    let last_seen = last_seen.readable();
    format!(
        "{id} is not fixed: it is still going at {last_seen}. To see whether a change reduced it, give the time of that change with --at"
    )
}

pub fn no_such_finding(id: &str, window: Window, has_time_of_change: bool) -> String {
    let hint = if has_time_of_change { "" } else { "; if it has been fixed, give the time of the fix with --at" };
    format!("`{id}` is no finding in {window}, and no run on this store has announced it{hint}")
}

/// A warning for a change that the time of day could have made.
pub fn time_of_day(comparison: &Comparison) -> Option<String> {
    let first = comparison.operations.first()?;
    let has_changed =
        !matches!(first.verdict, Verdict::Unchanged | Verdict::TooEarly) && first.seconds_per_call.is_none();
    (has_changed && first.same_hours.is_none() && comparison.after.length() < DAY).then(|| {
        "No earlier day was like enough to compare the same hours, so the time of day may be part of this change."
            .into()
    })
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

pub fn caller(it: &CallerChange) -> String {
    format!("{}{}", if it.is_rest { "rest of " } else { "" }, it.caller)
}

/// A whole fleet is not named for the calls of one member.
pub fn who(it: &CallerChange) -> String {
    it.member.clone().unwrap_or_else(|| caller(it))
}

pub fn of_operation(comparison: &Comparison, it: &OperationChange) -> String {
    let operation = &it.operation;
    let (unit, [own, total]) =
        it.failures.map_or(("calls", [it.callers[0].change, it.total]), |both| ("failures", both));
    let [from, to, own_from, own_to] = [total.before(), total.after(), own.before(), own.after()].map(about);
    let when = it.same_hours.map_or("before".into(), |hours| format!("in the same hours of {}", hours.start.date()));
    let figures = format!(
        "{} went from {own_from} {unit} an hour {when} to {own_to}; all callers together, from {from} to {to}",
        who(&it.callers[0])
    );
    if let Some(wait) = it.wait {
        let reason = match wait {
            Wait::NoDataBefore => "there is no data before the change".into(),
            Wait::NoDataAfter => "there is no data after the change".into(),
            Wait::Short { hours } => format!("only {} of data follows the change", words::hours(hours)),
            Wait::Patchy { hours } => {
                format!(
                    "the logs cover only {} of the {} after the change",
                    words::hours(hours),
                    words::length(comparison.after.length())
                )
            }
            Wait::PausedBefore => "the caller has paused for this long before".into(),
        };
        return format!("It is too early to judge {operation}: {reason}.");
    }
    if let Some(seconds) = it.seconds_per_call {
        let verdict = label(it.verdict);
        let caller = who(&it.callers[0]);
        let before = words::seconds(seconds.before);
        let after = words::seconds(seconds.after);
        return format!(
            "{operation} is {verdict}: {caller} makes about as many calls, but each takes the server {after}, down from {before}."
        );
    }
    match it.callers.get(1).filter(|_| it.verdict == Verdict::Moved) {
        Some(heir) => {
            format!(
                "{operation} is not fixed but moved to another caller: {figures}; and {}, from {} to {}.",
                caller(heir),
                about(heir.change.before()),
                about(heir.change.after())
            )
        }
        None => format!("{operation} is {}: {figures}.", label(it.verdict)),
    }
}

pub fn summary(comparison: &Comparison) -> String {
    let first = comparison.operations.first();
    first.map_or("There are no matching calls on either side.".into(), |first| of_operation(comparison, first))
}
