//! The result of `diff` at a moment.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::document::Document;
use super::json::MergedJson;
use super::{Printable, diff_sentences as sentences, labels};
use crate::model::diff::{Comparison, OperationChange};
use crate::model::report::Table;

const CALLERS_SHOWN: usize = 3;

impl Printable for Comparison {
    fn document(&self, limit: usize) -> Document {
        let mut document = Document::default();
        document.verdict(Some(sentences::label(self.verdict)), sentences::summary(self));
        document.paragraph(format!("Before: {}. After: {}.", self.before, self.after));
        document.table(readable_rows(self, limit));
        document.notes(&self.notes);
        document
    }

    fn json(&self, _: usize) -> Result<String> {
        let operations: Vec<_> = self.operations.iter().map(|it| operation_json(self, it)).collect();
        let extra = json!({"summary": sentences::summary(self), "operations": operations});
        super::json(&MergedJson { data: self, extra })
    }

    /// Every caller of every operation.
    fn rows(&self, _: usize) -> Table {
        let mut rows = Vec::new();
        for it in &self.operations {
            for caller in &it.callers {
                let change = caller.change;
                rows.push(json!([
                    it.account,
                    it.operation,
                    it.verdict,
                    sentences::caller_label(caller),
                    change.before_calls,
                    change.after_calls,
                    change.before_per_hour,
                    change.after_per_hour,
                    it.account_name
                ]));
            }
        }
        let columns =
            "account operation verdict caller before_calls after_calls before_per_hour after_per_hour account_name";
        Table::new(&Vec::from_iter(columns.split(' ')), rows).without_empty(&["account_name"])
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn operation_json(comparison: &Comparison, operation: &OperationChange) -> impl Serialize {
    let mut callers = Vec::new();
    for it in &operation.callers {
        let who = json!({"caller": sentences::caller_label(it), "member": it.member});
        callers.push(MergedJson { data: who, extra: it.change });
    }
    let extra = json!({"summary": sentences::of_operation(comparison, operation), "callers": callers});
    MergedJson { data: operation, extra }
}

fn readable_rows(comparison: &Comparison, limit: usize) -> Table {
    let has_several_accounts = comparison.operations.iter().any(|it| it.account != comparison.operations[0].account);
    let mut rows = Vec::new();
    for it in comparison.operations.iter().take(limit) {
        let mut name = it.operation.clone();
        if has_several_accounts {
            name += &format!(" in {}", labels::account(&it.account, it.account_name.as_deref()));
        }
        rows.push(json!([
            name,
            rounded(it.total.before_per_hour),
            rounded(it.total.after_per_hour),
            sentences::label(it.verdict)
        ]));
        for caller in it.callers.iter().take(CALLERS_SHOWN) {
            let name = format!("  {}", sentences::member_or_caller(caller));
            rows.push(json!([
                name,
                rounded(caller.change.before_per_hour),
                rounded(caller.change.after_per_hour),
                null
            ]));
        }
    }
    Table::new(&["operation and its callers", "calls/h before", "calls/h after", "verdict"], rows)
}

/// Rounds a rate of 10 or more to a whole number. Lower rates keep their decimals.
fn rounded(per_hour: Option<f64>) -> Option<f64> {
    per_hour.map(|rate| if rate >= 10.0 { rate.round() } else { rate })
}
