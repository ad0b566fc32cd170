//! The result of `cost`.

use anyhow::Result;
use serde_json::{Value, json};

use super::document::Document;
use super::{Printable, labels};
use crate::model::cost::{Bill, CallCost};
use crate::model::report::Table;
use crate::words::{self, dollars, plural};

impl Printable for Bill {
    fn document(&self, limit: usize) -> Document {
        let mut document = Document::default();
        document.verdict(None, headline(self));
        for table in [by_caller(self, limit), by_operation(self, limit), by_team(self, limit)] {
            if !table.rows.is_empty() {
                document.table(table);
            }
        }
        let mut notes = Vec::new();
        if self.callers.len() > limit {
            let callers = plural(self.callers.len() as u64, "caller");
            notes.push(format!("These are the {limit} most expensive of {callers}; --limit 0 shows all."));
        }
        notes.extend_from_slice(&self.notes);
        document.notes(&notes);
        document
    }

    fn json(&self, _: usize) -> Result<String> {
        super::json(self)
    }

    /// A row for each caller, price and operation.
    fn rows(&self, _: usize) -> Table {
        let mut rows = Vec::new();
        for it in &self.callers {
            for item in &it.items {
                let CallCost { calls, usd, before_usd } = item.cost;
                rows.push(json!([
                    it.account,
                    it.account_name,
                    it.team,
                    it.caller,
                    item.operation,
                    item.item,
                    calls,
                    usd,
                    before_usd
                ]));
            }
        }
        let columns = ["account", "account_name", "team", "caller", "operation", "item", "calls", "usd", "before_usd"];
        Table::new(&columns, rows)
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn headline(bill: &Bill) -> String {
    let window = labels::window(bill.window);
    if bill.callers.is_empty() {
        return format!("No call in the {window} has a list price.");
    }
    let total = dollars(bill.total_usd);
    let month = dollars(bill.usd_per_month);
    let before = match bill.before_usd {
        Some(usd) => format!("; {} in the {} before", dollars(usd), words::duration(bill.window.length())),
        None => String::new(),
    };
    format!("About {total} at list prices in the {window}, or {month} a month{before}.")
}

/// What the estimate leaves out.
pub fn left_out(bill: &Bill, is_period_assumed: bool) -> Vec<String> {
    let mut notes = if bill.callers.is_empty() { Vec::new() } else { caveats(bill, is_period_assumed) };
    if !bill.unpriced.is_empty() {
        let items: Vec<String> =
            bill.unpriced.iter().map(|it| format!("{} ({})", it.item, plural(it.calls, "call"))).collect();
        notes.push(format!("Billed, but left out since the log does not tell the price: {}.", items.join(", ")));
    }
    if !bill.off.is_empty() {
        let charges = bill.off.join(", ");
        notes.push(format!("Charges for each logged event are left out unless cost.on names them: {charges}."));
    }
    notes.push(
        "This is an estimate at AWS's list prices for us-east-1. It leaves out free tiers, discounts, storage, other \
         clouds, and calls that are not logged, as most of S3's and SQS's are not."
            .into(),
    );
    notes
}

fn caveats(bill: &Bill, is_period_assumed: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if bill.before.is_none() {
        notes.push("The period before is not compared, as it does not have as much data as the window.".into());
    }
    if let Some(first) = bill.new_accounts.first() {
        let accounts = plural(bill.new_accounts.len() as u64, "account");
        notes.push(format!(
            "The change includes {accounts} with data for only part of the period before, such as {first}."
        ));
    }
    if is_period_assumed {
        notes.push("An export has no times, so the monthly figure rests on its assumed period.".into());
    }
    notes
}

/// `+$3.50`, against the period before.
fn change(cost: &CallCost) -> Option<String> {
    let gain = cost.usd - cost.before_usd?;
    if gain.abs() < words::HALF_A_CENT {
        return Some(dollars(0.0));
    }
    let sign = if gain > 0.0 { "+" } else { "-" };
    Some(format!("{sign}{}", dollars(gain.abs())))
}

/// A table without the optional columns that no row fills.
fn table(columns: &[&str], rows: impl Iterator<Item = Value>) -> Table {
    Table::new(columns, rows).without_empty(&["change", "account", "team"])
}

fn by_caller(bill: &Bill, limit: usize) -> Table {
    let has_several_accounts = bill.callers.iter().any(|it| it.account != bill.callers[0].account);
    let rows = bill.callers.iter().take(limit).map(|it| {
        let mostly = it.items.first().map(|item| &item.operation);
        let account = has_several_accounts.then_some(it.account_name.as_ref().unwrap_or(&it.account));
        json!([dollars(it.cost.usd), change(&it.cost), it.cost.calls, it.caller, mostly, account, it.team])
    });
    table(&["cost", "change", "calls", "caller", "mostly", "account", "team"], rows)
}

fn by_operation(bill: &Bill, limit: usize) -> Table {
    let shown = bill.operations.iter().take(limit);
    let rows = shown.map(|it| json!([dollars(it.cost.usd), change(&it.cost), it.cost.calls, it.operation]));
    table(&["cost", "change", "calls", "operation"], rows)
}

fn by_team(bill: &Bill, limit: usize) -> Table {
    let has_teams = bill.teams.iter().any(|it| it.team.is_some());
    let shown = bill.teams.iter().take(if has_teams { limit } else { 0 });
    let rows = shown.map(|it| json!([dollars(it.cost.usd), change(&it.cost), it.cost.calls, it.team]));
    table(&["cost", "change", "calls", "team"], rows)
}
