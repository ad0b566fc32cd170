//! What a finding says of its culprit's avoidable calls.

use super::waste_advice::Rate;
use super::{labels, waste_advice as advice};
use crate::model::waste::{FindingWaste, WasteImpact, WasteRow};
use crate::model::{Finding, Kind};
use crate::words::{self, about, dollars, percent, plural};

/// The other fixes that a comment spells out.
const MORE_ROWS_SHOWN: usize = 4;

/// The finding's waste, if waste is what the finding is about.
pub fn of(finding: &Finding) -> Option<&FindingWaste> {
    if finding.kind == Kind::Waste { finding.waste.as_ref() } else { None }
}

/// Whether it is a waste finding that was raised for the server's time that its calls take.
pub fn is_server_time(finding: &Finding) -> bool {
    of(finding).is_some_and(|waste| matches!(waste.impact, Some(WasteImpact::ServerTime { .. })))
}

/// `93% of the account's calls`.
fn describe_impact(finding: &Finding, impact: WasteImpact) -> String {
    let place = if finding.accounts.len() > 1 { " in its worst account" } else { "" };
    match impact {
        WasteImpact::Volume { share } if finding.accounts.len() > 1 => {
            format!("{} of all calls{place}", percent(share))
        }
        WasteImpact::Volume { share } => {
            format!("{} of all calls in the {}", percent(share), labels::kind_of_account(&finding.provider))
        }
        WasteImpact::Throttling { share, .. } => {
            format!("{} of the calls that count towards a rate limit, which was exceeded{place}", percent(share))
        }
        WasteImpact::ServerTime { share, .. } => {
            format!("{} of the time that the API server spends on requests{place}", percent(share))
        }
        WasteImpact::Cost => {
            let rows = finding.waste.iter().flat_map(|waste| &waste.rows);
            format!("worth {} a month", dollars(rows.filter_map(|row| row.usd_per_month).sum()))
        }
    }
}

/// A waste finding in one sentence. `who` is its culprit, and `accounts` is empty or like `, in 3 accounts`.
pub fn summary(finding: &Finding, waste: &FindingWaste, who: &str, accounts: &str) -> String {
    let rate = about(waste.avoidable_per_hour);
    let operation = &finding.operation;
    let calls = match finding.operations.len() as u64 {
        1 => format!("{rate} avoidable {operation} calls an hour"),
        all => format!("{rate} avoidable calls an hour ({operation} and {})", plural(all - 1, "more operation")),
    };
    let why = waste.impact.map(|impact| format!(": {}", describe_impact(finding, impact))).unwrap_or_default();
    format!("{who} makes {calls}{accounts}{why}.")
}

pub fn observed(finding: &Finding, waste: &FindingWaste) -> String {
    let rate = about(waste.avoidable_per_hour);
    let time = words::hours(finding.figures.hours);
    match finding.operations.len() {
        1 => format!("{rate} avoidable calls an hour in the last {time}"),
        operations => format!("{rate} avoidable calls an hour in the last {time}, over {operations} operations"),
    }
}

/// How many of the calls are needed. It is said in place of a usual level, which waste does not have.
pub fn needed(finding: &Finding, waste: &FindingWaste) -> String {
    // `per_hour` counts only the caller's own calls, so those that AWS made for it are not subtracted.
    let avoidable: u64 = waste.rows.iter().map(|row| row.avoidable_calls - row.on_behalf_calls).sum();
    let needed_per_hour = finding.per_hour - avoidable as f64 / finding.figures.hours;
    if needed_per_hour < 0.5 {
        return "a well-made client would need almost none of these calls".into();
    }
    format!("a well-made client would need about {} an hour", about(needed_per_hour))
}

/// The finding's first row of waste, whatever the finding's kind.
pub fn first_row(finding: &Finding) -> Option<&WasteRow> {
    finding.waste.as_ref()?.rows.first()
}

/// What the culprit does wrong, and in which operation if the finding does not make that plain.
pub fn pattern(finding: &Finding) -> Option<String> {
    let row = first_row(finding)?;
    let is_plain = row.operation == finding.operation && finding.operations.len() == 1;
    let operation = if is_plain { String::new() } else { format!(" ({})", row.operation) };
    let label = words::capitalised(advice::label(row.pattern));
    Some(format!("{label}{operation}. {}", advice::evidence(row, Rate::LeftOut)))
}

/// The lines that waste adds to a finding's evidence: its impact, and then the same caller's other fixes.
pub fn evidence(finding: &Finding) -> Vec<String> {
    let Some(waste) = &finding.waste else { return Vec::new() };
    let Some((first, rest)) = waste.rows.split_first() else { return Vec::new() };
    let mut lines = Vec::new();
    lines.extend(impact_sentence(finding, waste));
    lines.extend(other_fixes(first, rest));
    lines
}

/// What the avoidable calls cost. `None` if they cost too little to be a finding by themselves.
fn impact_sentence(finding: &Finding, waste: &FindingWaste) -> Option<String> {
    // A waste finding has its impact in its summary.
    if finding.kind == Kind::Waste {
        return None;
    }
    let impact: WasteImpact = waste.impact?;
    Some(format!("In the last day, its avoidable calls were {}.", describe_impact(finding, impact)))
}

/// Lines on the rows among `rest` that have the same account and caller as `first`.
fn other_fixes(first: &WasteRow, rest: &[WasteRow]) -> Vec<String> {
    let mut lines = Vec::new();
    let more: Vec<&WasteRow> =
        rest.iter().filter(|row| row.account == first.account && row.caller == first.caller).collect();
    for row in more.iter().take(MORE_ROWS_SHOWN) {
        let mut line = format!("Also {}: {}", row.operation, advice::evidence(row, Rate::Shown));
        let fix = advice::fix(row);
        if fix != advice::fix(first) {
            line += &format!(" {fix}");
        }
        lines.push(line);
    }
    if more.len() > MORE_ROWS_SHOWN {
        lines.push(format!("`apihog waste` lists {} more.", more.len() - MORE_ROWS_SHOWN));
    }
    lines
}

pub fn as_json(waste: &FindingWaste) -> impl serde::Serialize {
    let rows: Vec<_> = waste.rows.iter().map(advice::as_json).collect();
    super::json::MergedJson { data: waste, extra: serde_json::json!({"fixes": rows}) }
}
