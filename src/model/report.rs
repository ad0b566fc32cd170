//! The result of `analyze`. Field names are JSON keys.

use serde::Serialize;

use super::{Dim, Fact, Finding, Map, Outcome, Severity, Sym, Time, Window, to_seconds};

#[derive(Debug, Serialize)]
pub struct Report {
    pub window: Window,
    /// The end of the newest data.
    pub data_through: Option<Time>,
    pub total_calls: u64,
    /// As `waste` gives them for the same window, and the command for that.
    pub avoidable_calls: u64,
    #[serde(skip)]
    pub waste_command: String,
    /// What was assumed, widened or left out.
    pub notes: Vec<String>,
    /// What the providers' logs cannot show.
    pub blind_spots: Vec<String>,
    /// Across every account.
    pub callers: Vec<CallerEverywhere>,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub accounts: Vec<Account>,
    /// Empty unless a page is to be made.
    #[serde(skip)]
    pub breakdown: Breakdown,
}

#[derive(Debug, Serialize)]
pub struct CallerEverywhere {
    pub caller: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub share: f64,
    /// Where its calls are made and whose they are, most calls first.
    pub accounts: Vec<String>,
    pub teams: Vec<String>,
}

/// Every call that the leaderboards show, in parts.
#[derive(Debug, Default)]
pub struct Breakdown {
    /// In order of account.
    pub parts: Vec<Part>,
    pub names: Map<Sym, String>,
    /// Members with fewer calls are added up as others.
    pub least_member_calls: u64,
}

#[derive(Debug)]
pub struct Part {
    /// Places among the report's accounts, and that account's callers.
    pub account: usize,
    pub caller: usize,
    /// Its member, agent, team, operation and error.
    pub names: [Sym; 5],
    pub outcome: Outcome,
    pub calls: u64,
}

impl Report {
    /// Every finding that involves this account, including those whose worst account is another.
    pub fn findings_in(&self, account: &Account) -> impl Iterator<Item = &Finding> {
        account.findings.iter().map(|&at| &self.findings[at])
    }

    pub fn open_findings(&self) -> Vec<OpenFinding> {
        let describe = |finding: &Finding| OpenFinding {
            id: finding.id.clone(),
            severity: finding.severity,
            account: finding.account.clone(),
            account_name: finding.account_name.clone(),
            caller: finding.culprit.get(&Dim::Caller).cloned().unwrap_or_default(),
            operation: finding.operation.clone(),
        };
        self.findings.iter().filter(|it| it.is_alerting() && it.ongoing != Some(false)).map(describe).collect()
    }
}

/// What metrics tell besides the calls.
pub struct Health {
    pub now: Time,
    pub open: Vec<OpenFinding>,
    /// Each source's name, and the end of its newest data.
    pub sources: Vec<(String, Option<Time>)>,
    pub last_good_pass: Option<Time>,
}

pub struct OpenFinding {
    pub id: String,
    pub severity: Severity,
    pub account: String,
    pub account_name: Option<String>,
    pub caller: String,
    pub operation: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Totals {
    pub calls: u64,
    pub failed: u64,
    pub throttled: u64,
    /// The server's time. Zero where the log does not say.
    #[serde(rename = "seconds", serialize_with = "as_seconds", skip_serializing_if = "is_zero")]
    pub micros: u64,
}

fn as_seconds<S: serde::Serializer>(micros: &u64, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(to_seconds(*micros))
}

fn is_zero(micros: &u64) -> bool {
    *micros == 0
}

impl Totals {
    pub fn of(fact: &Fact, outcome: Outcome) -> Totals {
        let calls_that = |wanted: Outcome| if outcome == wanted { fact.calls } else { 0 };
        let failed = calls_that(Outcome::Failed);
        let throttled = calls_that(Outcome::Throttled);
        Totals { calls: fact.calls, failed, throttled, micros: fact.micros() }
    }

    pub fn seconds(&self) -> Option<f64> {
        (self.micros > 0).then(|| to_seconds(self.micros))
    }
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, more: Totals) {
        self.calls += more.calls;
        self.failed += more.failed;
        self.throttled += more.throttled;
        self.micros += more.micros;
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Totals>>(parts: I) -> Totals {
        let mut sum = Totals::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

impl std::ops::SubAssign for Totals {
    fn sub_assign(&mut self, part: Totals) {
        self.calls -= part.calls;
        self.failed -= part.failed;
        self.throttled -= part.throttled;
        self.micros -= part.micros;
    }
}

#[derive(Debug, Serialize)]
pub struct Account {
    pub provider: String,
    pub account: String,
    pub account_name: Option<String>,
    pub team: Option<String>,
    /// False for an account that may overlap others, and so is not in the report's totals.
    #[serde(skip)]
    pub is_totalled: bool,
    pub regions: Vec<String>,
    #[serde(flatten)]
    pub totals: Totals,
    /// Calls of callers that a rule hides. They are in `calls`.
    pub hidden_calls: u64,
    pub avoidable_calls: u64,
    /// The severity of the account's worst finding.
    pub severity: Option<Severity>,
    pub coverage: Coverage,
    /// The places of its findings among the report's.
    #[serde(skip)]
    pub findings: Vec<usize>,
    #[serde(skip)]
    pub near_misses: Vec<NearMiss>,
    /// Whether its data is long enough for anything in it to have a past.
    #[serde(skip)]
    pub has_past: bool,
    pub callers: Vec<Caller>,
    pub operations: Vec<Operation>,
    /// The intervals of the window that have data, which `Caller::series` follows.
    #[serde(skip)]
    pub intervals: Vec<Window>,
    /// Everyone's calls an hour in each of `intervals`.
    #[serde(skip)]
    pub series: Vec<f64>,
}

/// Something that is no finding, and still rules out "nothing looks wrong".
#[derive(Clone, Debug)]
pub enum NearMiss {
    FarAboveUsual {
        caller: String,
        times: f64,
    },
    NewThrottling {
        share: f64,
    },
    NewFailures {
        service: String,
        share: f64,
    },
    /// Everyone in a region stopped at once, as when its logs do.
    SilentRegion {
        region: String,
        since: Time,
    },
    NearLimit {
        finding: String,
    },
    /// A suppressed finding that may yet become a real one.
    TooEarly {
        finding: String,
    },
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Coverage {
    pub window_hours: f64,
    pub covered_hours: f64,
    pub history_hours: f64,
    pub gaps: Vec<Window>,
    /// False for snapshots, which have no times inside them.
    #[serde(rename = "timed")]
    pub has_times: bool,
    /// False when an export has no error column, so that failures look like successes.
    #[serde(rename = "has_errors")]
    pub logs_outcomes: bool,
    /// Whether rates rest on a period that was assumed.
    pub assumed_period: bool,
    #[serde(skip)]
    pub unread_history: Option<UnreadHistory>,
}

/// Why the logs may have more history than was read.
#[derive(Clone, Copy, Debug)]
pub enum UnreadHistory {
    OutOfTime,
    NotAskedFor,
}

#[derive(Debug, Serialize)]
pub struct Caller {
    pub caller: String,
    /// For a flagged member that has a row of its own: the caller that it belongs to.
    pub fleet: Option<String>,
    pub team: Option<String>,
    pub finding: Option<String>,
    #[serde(flatten)]
    pub totals: Totals,
    pub share: f64,
    /// How many are active at a time, and how many there were in all.
    pub members: usize,
    pub members_seen: usize,
    /// Its rate in the window over its rate before it.
    pub vs_usual: Option<f64>,
    /// Calls an hour in equal parts of the window; `None` is a gap.
    pub trend: Vec<Option<f64>>,
    pub operations: Vec<OperationResult>,
    pub top_members: Vec<MemberRow>,
    /// Calls an hour in each of the account's intervals. Only flagged and leading callers have it.
    #[serde(skip)]
    pub series: Vec<f64>,
}

#[derive(Debug, Serialize)]
pub struct MemberRow {
    pub member: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub operations: Vec<OperationResult>,
}

#[derive(Debug, Serialize)]
pub struct OperationResult {
    pub operation: String,
    pub error: Option<String>,
    pub calls: u64,
}

impl OperationResult {
    /// `iam.GetUser (NoSuchEntityException)`.
    pub fn label(&self) -> String {
        self.error.as_ref().map_or_else(|| self.operation.clone(), |error| format!("{} ({error})", self.operation))
    }
}

#[derive(Debug, Serialize)]
pub struct Operation {
    pub operation: String,
    #[serde(flatten)]
    pub totals: Totals,
    /// The part of `calls` that the culprits of findings made.
    #[serde(skip)]
    pub flagged: u64,
}

/// The result of `top` or `sql`.
pub struct Tabulation {
    pub window: Window,
    pub rows: Table,
    pub notes: Vec<String>,
}

/// Rows for `top`, `sql` and other listings.
#[derive(Debug, Default)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<serde_json::Value>>,
}

impl Table {
    /// Each of `rows` is a JSON array.
    pub fn new(columns: &[&str], rows: impl IntoIterator<Item = serde_json::Value>) -> Table {
        let cells = |row| if let serde_json::Value::Array(cells) = row { cells } else { Vec::new() };
        Table {
            columns: columns.iter().map(|name| (*name).to_owned()).collect(),
            rows: rows.into_iter().map(cells).collect(),
        }
    }

    pub fn add_column(&mut self, name: &str, cells: impl Iterator<Item = serde_json::Value>) {
        self.columns.push(name.to_owned());
        self.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
    }

    /// Drops each of the `optional` columns that is null in every row.
    pub fn without_empty(mut self, optional: &[&str]) -> Table {
        for at in (0..self.columns.len()).rev() {
            if optional.contains(&&*self.columns[at]) && self.rows.iter().all(|row| row[at].is_null()) {
                self.columns.remove(at);
                self.rows.iter_mut().for_each(|row| _ = row.remove(at));
            }
        }
        self
    }
}
