//! The result of `diff`.

use serde_json::json;

use super::{Style, escape, markdown, table, terminal, text};
use crate::detect::Comparison;
use crate::model::report::Table;

const CALLERS_SHOWN: usize = 3;

/// Every caller of every operation.
pub fn rows(comparison: &Comparison) -> Table {
    let rows = comparison.operations.iter().flat_map(|it| {
        it.callers.iter().map(move |caller| {
            let change = caller.change;
            json!([
                it.account,
                it.operation,
                it.verdict,
                caller.caller,
                change.before_calls,
                change.after_calls,
                change.before_per_hour,
                change.after_per_hour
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
        ],
        rows,
    )
}

fn readable_rows(comparison: &Comparison, limit: usize) -> Table {
    let several_accounts = comparison.operations.iter().any(|it| it.account != comparison.operations[0].account);
    let mut rows = Vec::new();
    for it in comparison.operations.iter().take(if limit == 0 { usize::MAX } else { limit }) {
        let name = if several_accounts { format!("{} in {}", it.operation, it.account) } else { it.operation.clone() };
        rows.push(json!([name, it.total.before_per_hour, it.total.after_per_hour, it.verdict.label()]));
        let callers = it.callers.iter().take(CALLERS_SHOWN);
        rows.extend(callers.map(|caller| {
            json!([format!("  {}", caller.caller), caller.change.before_per_hour, caller.change.after_per_hour, null])
        }));
    }
    Table::new(&["operation and its callers", "before/h", "after/h", "verdict"], rows)
}

fn spans(comparison: &Comparison) -> String {
    format!("Before: {}. After: {}.", comparison.before, comparison.after)
}

pub fn text(it: &Comparison, style: Style, limit: usize) -> String {
    let verdict = style.bold(text::wrap(&format!("{}  ", it.verdict.label().to_uppercase()), &it.summary).trim_end());
    format!(
        "{verdict}\n\n{}\n{}{}",
        text::wrap("", &spans(it)),
        table::text(&readable_rows(it, limit), style),
        terminal::notes(&it.notes, style)
    )
}

pub fn markdown(it: &Comparison, limit: usize) -> String {
    format!(
        "**{}**\n\n{}\n\n{}{}",
        escape::markdown(it.summary.trim()),
        spans(it),
        table::markdown(&readable_rows(it, limit)),
        markdown::notes(&it.notes)
    )
}
