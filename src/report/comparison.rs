//! The result of `diff`.

use serde_json::json;

use super::json::Worded;
use super::{Style, change, escape, labels, notes, table, text};
use crate::model::comparison::{CallerChange, Comparison, OperationChange};
use crate::model::report::Table;

const CALLERS_SHOWN: usize = 3;

pub fn document(comparison: &Comparison) -> impl serde::Serialize {
    let caller = |it: &CallerChange| Worded {
        data: json!({"caller": change::caller(it), "member": it.member}),
        words: it.change,
    };
    let words = |it: &OperationChange| json!({"summary": change::of_operation(comparison, it), "callers": it.callers.iter().map(caller).collect::<Vec<_>>()});
    let operations: Vec<_> = comparison.operations.iter().map(|it| Worded { data: it, words: words(it) }).collect();
    Worded { data: comparison, words: json!({"summary": change::summary(comparison), "operations": operations}) }
}

/// Every caller of every operation.
pub fn rows(comparison: &Comparison) -> Table {
    let rows = comparison.operations.iter().flat_map(|it| {
        it.callers.iter().map(move |caller| {
            let figures = caller.change;
            json!([
                it.account,
                it.operation,
                it.verdict,
                change::caller(caller),
                figures.before_calls,
                figures.after_calls,
                figures.before_per_hour,
                figures.after_per_hour,
                it.account_name
            ])
        })
    });
    Table::new(
        &[
            "account",
            "operation",
            "verdict",
            "caller",
            "before_calls",
            "after_calls",
            "before_per_hour",
            "after_per_hour",
            "account_name",
        ],
        rows,
    )
    .without_empty(&["account_name"])
}

fn readable_rows(comparison: &Comparison, limit: usize) -> Table {
    let several_accounts = comparison.operations.iter().any(|it| it.account != comparison.operations[0].account);
    let mut rows = Vec::new();
    for it in comparison.operations.iter().take(if limit == 0 { usize::MAX } else { limit }) {
        let name = if several_accounts {
            format!("{} in {}", it.operation, labels::account(&it.account, it.account_name.as_deref()))
        } else {
            it.operation.clone()
        };
        rows.push(json!([name, it.total.before_per_hour, it.total.after_per_hour, change::label(it.verdict)]));
        let callers = it.callers.iter().take(CALLERS_SHOWN);
        rows.extend(callers.map(|caller| {
            json!([
                format!("  {}", change::who(caller)),
                caller.change.before_per_hour,
                caller.change.after_per_hour,
                null
            ])
        }));
    }
    Table::new(&["operation and its callers", "before/h", "after/h", "verdict"], rows)
}

fn spans(comparison: &Comparison) -> String {
    format!("Before: {}. After: {}.", comparison.before, comparison.after)
}

pub fn text(it: &Comparison, style: Style, limit: usize) -> String {
    let verdict = style
        .bold(text::wrap(&format!("{}  ", change::label(it.verdict).to_uppercase()), &change::summary(it)).trim_end());
    format!(
        "{verdict}\n\n{}\n{}{}",
        text::wrap("", &spans(it)),
        table::text(&readable_rows(it, limit), style),
        notes::text(&it.notes, style)
    )
}

pub fn markdown(it: &Comparison, limit: usize) -> String {
    format!(
        "**{}**\n\n{}\n\n{}{}",
        escape::markdown(change::summary(it).trim()),
        spans(it),
        table::markdown(&readable_rows(it, limit)),
        notes::markdown(&it.notes)
    )
}
