//! The report and the job's health in Prometheus's text format. Every label has a bounded number of values.
//!
//! An account or caller is "named" if it gets a label value of its own. The rest are added up as `(others)`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::escape;
use crate::model::report::{Account, Health, OpenFinding, Report, Totals};
use crate::model::{Map, OTHERS, SECOND, Severity, Time};

const MAX_NAMED_ACCOUNTS: usize = 100;
const MAX_NAMED_CALLERS: usize = 100;
const MAX_LISTED_FINDINGS: usize = 100;
const CALLERS_IN_ACCOUNT: usize = 10;

type Labels = Vec<(&'static str, String)>;

/// The metrics that are written so far.
#[derive(Default)]
struct Exposition {
    text: String,
}

impl Exposition {
    /// Writes one gauge. Samples with equal labels are added up, since Prometheus refuses duplicates and cutting long
    /// labels can make them.
    fn gauge(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, f64)>) {
        let mut sums: BTreeMap<String, f64> = BTreeMap::new();
        for (labels, value) in samples {
            *sums.entry(format_labels(&labels)).or_default() += value;
        }
        if !sums.is_empty() {
            self.text += &format!("# HELP apihog_{name} {help}\n# TYPE apihog_{name} gauge\n");
        }
        for (labels, value) in sums {
            let value = if value.is_finite() { value.to_string() } else { "+Inf".into() };
            self.text += &format!("apihog_{name}{labels} {value}\n");
        }
    }
}

/// `{account="111122223333",caller="worker"}`, or nothing if there are no labels.
fn format_labels(labels: &[(&str, String)]) -> String {
    let pairs: Vec<String> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape::label(text))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

fn seconds(micros: i64) -> f64 {
    (micros / SECOND) as f64
}

/// The calls of one caller, or of all the others of its account.
struct CallerSample<'r> {
    /// The index of its account among all of them, busiest first.
    account_rank: usize,
    caller: &'r str,
    totals: Totals,
}

/// Each account's leading callers, and the rest of its calls, so that the samples add up to all of them.
fn by_caller(report: &Report) -> Vec<(Labels, Totals)> {
    let accounts = busiest_first(report);
    let mut samples = busiest_callers(&accounts);
    let others = remainders(&accounts, &samples);
    samples.extend(others);

    let mut labelled = Vec::new();
    for CallerSample { account_rank, caller, totals } in samples {
        let mut labels = labels_of(accounts[account_rank], account_rank);
        // After the provider and the account.
        labels.insert(2, ("caller", caller.to_owned()));
        labelled.push((labels, totals));
    }
    labelled
}

/// The callers that are named, out of all `accounts`, which come busiest first.
fn busiest_callers<'r>(accounts: &[&'r Account]) -> Vec<CallerSample<'r>> {
    let mut samples = Vec::new();
    for (account_rank, &account) in accounts.iter().enumerate().take(MAX_NAMED_ACCOUNTS) {
        samples.extend(busiest_callers_in(account, account_rank));
    }
    samples.sort_by_key(|sample| Reverse(sample.totals.calls));
    samples.truncate(MAX_NAMED_CALLERS);
    samples
}

/// A sample for each account that has calls beyond those of the `named` callers.
fn remainders(accounts: &[&Account], named: &[CallerSample]) -> Vec<CallerSample<'static>> {
    let mut left: Vec<Totals> = accounts.iter().map(|account| account.totals).collect();
    for sample in named {
        left[sample.account_rank] -= sample.totals;
    }
    let with_calls = left.into_iter().enumerate().filter(|(_, totals)| totals.calls > 0);
    with_calls.map(|(account_rank, totals)| CallerSample { account_rank, caller: OTHERS, totals }).collect()
}

/// The account's busiest callers. A flagged member is counted in its fleet, since its own name would make a new
/// time series with each incident.
fn busiest_callers_in(account: &Account, account_rank: usize) -> Vec<CallerSample<'_>> {
    let mut fleets: Map<&str, Totals> = Map::default();
    for row in &account.callers {
        *fleets.entry(row.fleet.as_ref().unwrap_or(&row.caller)).or_default() += row.totals;
    }
    let mut samples: Vec<_> =
        fleets.into_iter().map(|(caller, totals)| CallerSample { account_rank, caller, totals }).collect();
    samples.sort_by_key(|sample| (Reverse(sample.totals.calls), sample.caller));
    samples.truncate(CALLERS_IN_ACCOUNT);
    samples
}

/// Each account's avoidable calls.
fn avoidable(report: &Report) -> Vec<(Labels, f64)> {
    let sample = |(rank, account): (usize, &Account)| (labels_of(account, rank), account.avoidable_calls as f64);
    busiest_first(report).into_iter().enumerate().map(sample).collect()
}

fn busiest_first(report: &Report) -> Vec<&Account> {
    let mut accounts: Vec<_> = report.accounts.iter().collect();
    accounts.sort_by_key(|account| Reverse(account.totals.calls));
    accounts
}

/// The labels of the account at `rank`, busiest first. Past the first `MAX_NAMED_ACCOUNTS`, its id is `(others)`.
fn labels_of(account: &Account, rank: usize) -> Labels {
    let is_named = rank < MAX_NAMED_ACCOUNTS;
    let id = if is_named { &account.account } else { OTHERS };
    let mut labels = vec![("provider", account.provider.clone()), ("account", id.to_owned())];
    if is_named && let Some(name) = &account.account_name {
        labels.push(("account_name", name.clone()));
    }
    labels
}

pub fn render(report: &Report, health: &Health) -> String {
    let mut out = Exposition::default();
    add_calls(&mut out, report);
    add_findings(&mut out, &health.open);
    add_freshness(&mut out, health);
    out.text
}

fn add_calls(out: &mut Exposition, report: &Report) {
    let callers = by_caller(report);
    let of_callers =
        |pick: fn(&Totals) -> u64| callers.iter().map(move |(labels, it)| (labels.clone(), pick(it) as f64));
    out.gauge("calls", "API calls in the window, whatever their outcome.", of_callers(|it| it.calls));
    out.gauge("failed_calls", "Calls in the window that failed, but not by throttling.", of_callers(|it| it.failed));
    out.gauge("throttled_calls", "Calls in the window that were throttled.", of_callers(|it| it.throttled));
    let help = "Calls in the window that a well-made client would not have made.";
    out.gauge("avoidable_calls", help, avoidable(report));
    out.gauge("window_seconds", "The length of the window.", [(Labels::new(), seconds(report.window.length()))]);
    out.gauge("data_through_timestamp_seconds", "The end of the newest data.", report.data_through.map(timestamp));
}

fn add_findings(out: &mut Exposition, open: &[OpenFinding]) {
    // Both severities always have a sample, so that an alert on either has something to compare.
    let mut count_by_severity = BTreeMap::from([(Severity::Warning, 0.0), (Severity::Critical, 0.0)]);
    for finding in open {
        *count_by_severity.entry(finding.severity).or_insert(0.0) += 1.0;
    }
    let counts = count_by_severity.into_iter().map(|(severity, count)| (vec![severity_label(severity)], count));
    out.gauge("open_findings", "Findings that are not over.", counts);

    let mut worst: Vec<&OpenFinding> = open.iter().collect();
    worst.sort_by_key(|finding| Reverse(finding.severity));
    let samples = worst.into_iter().take(MAX_LISTED_FINDINGS).map(|finding| (finding_labels(finding), 1.0));
    out.gauge("finding_info", "One for each open finding, the worst hundred at most.", samples);
}

fn add_freshness(out: &mut Exposition, health: &Health) {
    let age = |newest: Option<Time>| newest.map_or(f64::INFINITY, |newest| seconds((health.now - newest).max(0)));
    let sources = health.sources.iter().map(|(name, newest)| (vec![("source", name.clone())], age(*newest)));
    out.gauge("source_age_seconds", "How old a source's newest data was when this was written.", sources);
    let help = "When the job last read every source, analysed the calls and delivered the changes.";
    out.gauge("last_good_pass_timestamp_seconds", help, health.last_good_pass.map(timestamp));
}

fn finding_labels(finding: &OpenFinding) -> Labels {
    let mut labels = vec![
        ("id", finding.id.clone()),
        ("account", finding.account.clone()),
        ("caller", finding.caller.clone()),
        ("operation", finding.operation.clone()),
    ];
    labels.extend(finding.account_name.clone().map(|name| ("account_name", name)));
    labels.push(severity_label(finding.severity));
    labels
}

fn severity_label(severity: Severity) -> (&'static str, String) {
    ("severity", severity.label().to_lowercase())
}

fn timestamp(time: Time) -> (Labels, f64) {
    (Labels::new(), seconds(time.0))
}
