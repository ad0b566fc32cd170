//! The result of `cost`.

use serde_json::{Value, json};

use super::text::{self, Style};
use super::{escape, labels, notes, table};
use crate::model::cost::{Bill, CallerCost, Item, Spent};
use crate::model::report::Table;
use crate::words::{self, dollars, plural};

fn headline(bill: &Bill) -> String {
    if bill.callers.is_empty() {
        return format!("No call in the {} has a list price.", labels::window(bill.window));
    }
    let change = bill
        .before_usd
        .map(|before| format!("; {} in the {} before", dollars(before), words::length(bill.window.length())));
    let (total, month) = (dollars(bill.total_usd), dollars(bill.usd_per_month));
    format!(
        "About {total} at list prices in the {}, or {month} a month{}.",
        labels::window(bill.window),
        change.unwrap_or_default()
    )
}

/// What the estimate leaves out.
pub fn left_out(bill: &Bill, is_period_assumed: bool) -> Vec<String> {
    let unpriced: Vec<String> =
        bill.unpriced.iter().map(|it| format!("{} ({})", it.item, plural(it.calls, "call"))).collect();
    let of_figures = [
        bill.before
            .is_none()
            .then(|| "The period before is not compared, as it does not have as much data as the window.".into()),
        bill.joined.first().map(|first| {
            format!(
                "The change includes {} whose data begins after the period before does, such as {first}.",
                plural(bill.joined.len() as u64, "account")
            )
        }),
        is_period_assumed.then(|| "An export has no times, so the monthly figure rests on its assumed period.".into()),
    ];
    let of_prices = [
        (!unpriced.is_empty()).then(|| format!("Billed, but left out since the log does not tell the price: {}.", unpriced.join(", "))),
        (!bill.off.is_empty()).then(|| format!("Charges for each logged event are left out unless cost.on names them: {}.", bill.off.join(", "))),
        Some("This is an estimate at AWS's list prices for us-east-1. It leaves out free tiers, discounts, storage, other clouds, and calls that are not logged, as most of S3's and SQS's are not.".into()),
    ];
    of_figures.into_iter().filter(|_| !bill.callers.is_empty()).chain(of_prices).flatten().collect()
}

/// Its cost, change and calls, and then `names`.
fn row(spent: &Spent, names: Value) -> Value {
    let change = spent.before_usd.map(|before| match spent.usd - before {
        gain if gain.abs() < words::HALF_A_CENT => dollars(0.0),
        gain => format!("{}{}", if gain > 0.0 { "+" } else { "-" }, dollars(gain.abs())),
    });
    let figures = [json!(dollars(spent.usd)), json!(change), json!(spent.calls)];
    figures.into_iter().chain(names.as_array().into_iter().flatten().cloned()).collect()
}

fn tables(bill: &Bill, limit: usize) -> Vec<Table> {
    let table = |names: &[&str], rows: &mut dyn Iterator<Item = Value>| {
        let columns = [&["cost", "change", "calls"], names].concat();
        Table::new(&columns, rows.take(limit)).without_empty(&["change", "account", "team"])
    };
    let has_accounts = bill.callers.iter().any(|it| it.account != bill.callers[0].account);
    let caller = |it: &CallerCost| {
        let account = has_accounts.then(|| it.account_name.as_ref().unwrap_or(&it.account));
        row(&it.spent, json!([it.caller, it.items.first().map(|item| &item.operation), account, it.team]))
    };
    let has_teams = bill.teams.iter().any(|it| it.team.is_some());
    let tables = [
        table(&["caller", "mostly", "account", "team"], &mut bill.callers.iter().map(caller)),
        table(&["operation"], &mut bill.operations.iter().map(|it| row(&it.spent, json!([it.operation])))),
        table(&["team"], &mut bill.teams.iter().filter(|_| has_teams).map(|it| row(&it.spent, json!([it.team])))),
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn all_notes(bill: &Bill, limit: usize) -> Vec<String> {
    let more = (bill.callers.len() > limit).then(|| {
        format!(
            "These are the dearest {limit} of {}; --limit 0 shows all.",
            plural(bill.callers.len() as u64, "caller")
        )
    });
    more.into_iter().chain(bill.notes.iter().cloned()).collect()
}

pub fn text(bill: &Bill, style: Style, limit: usize) -> String {
    let tables: String = tables(bill, limit).iter().map(|rows| format!("\n{}", table::text(rows, style))).collect();
    format!(
        "{}\n{tables}{}",
        style.bold(text::wrap("", &headline(bill)).trim_end()),
        notes::text(&all_notes(bill, limit), style)
    )
}

pub fn markdown(bill: &Bill, limit: usize) -> String {
    let tables: String = tables(bill, limit).iter().map(|rows| format!("\n{}", table::markdown(rows))).collect();
    format!("**{}**\n{tables}{}", escape::markdown(&headline(bill)), notes::markdown(&all_notes(bill, limit)))
}

/// A row for each caller, price and operation.
pub fn rows(bill: &Bill) -> Table {
    let of_caller = |it: &CallerCost| {
        let row = |item: &Item| {
            let Spent { calls, usd, before_usd } = item.spent;
            json!([it.account, it.account_name, it.team, it.caller, item.operation, item.item, calls, usd, before_usd])
        };
        it.items.iter().map(row).collect::<Vec<_>>()
    };
    let columns = ["account", "account_name", "team", "caller", "operation", "item", "calls", "usd", "before_usd"];
    Table::new(&columns, bill.callers.iter().flat_map(of_caller))
}
