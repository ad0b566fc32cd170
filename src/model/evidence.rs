//! What a finding rests on, what suppresses it, and the numbers behind its comment and chart.

use serde::{Deserialize, Serialize};

use super::limits::Limit;
use super::trigger::NoTrigger;
use super::waste::ErrorCause;
use super::{Time, Window};

/// The rule that raised a finding. Where several point at one culprit, the first in this order words the finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DetectionRule {
    Fight,
    StuckNamespace,
    Peers,
    Growth,
    Errors,
    Denied,
    Harm,
    Dominance,
    Lease,
    Silence,
    Budget,
    Limit,
    Waste,
}

/// Why something unusual is probably no bug. It lowers a finding to `info`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "name", rename_all = "snake_case")]
pub enum SuppressionReason {
    /// It comes again at the same time each day or week.
    Schedule {
        every_days: i64,
    },
    Habit {
        earlier_runs: usize,
    },
    /// The same program stopped or started the same work elsewhere.
    Move {
        caller: String,
        account: String,
    },
    ScaleOut {
        members_before: f64,
        members: f64,
    },
    Person,
    /// Its calls appeared when what is logged was changed.
    NewlyLogged,
    OldNews {
        hours: f64,
    },
    /// The account's other callers grew too.
    BusyDay {
        times: Option<f64>,
    },
    /// It could be the first morning of a daily cycle, or the first of its usual jobs.
    ShortHistory {
        hours: f64,
    },
    /// A new caller that spreads over many operations.
    NewTool,
    BiggerMember {
        times: f64,
    },
    EvenFleet,
    /// Several callers stopped together.
    Teardown,
    ShortLivedMembers,
    /// It is over, and hurt nobody.
    Burst,
    /// It is still going, and is not yet more than a burst.
    TooEarly,
    Small,
    /// A budget with nothing to divide by.
    Unjudged,
}

/// The rhythm of a run of calls. `gap` is the mean time between two, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cadence {
    OneBurst { calls: usize },
    Bursts { calls: f64, every: f64, regular: bool },
    Retries { gap: f64, back_off: bool },
    Stream { gap: f64 },
    Polling { gap: f64 },
    Irregular { gap: f64 },
}

/// The culprit's main operation before the onset.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// How much of that past is known, and the calls in it.
    pub known_hours: f64,
    pub calls: u64,
    /// The baseline: its rate, how many hours it is taken from, and whether it goes by the hour of the day.
    pub usual_per_hour: f64,
    pub baseline_hours: f64,
    pub by_hour_of_day: bool,
    /// The baseline's rate in the hours that `latest_per_hour` is taken over.
    pub latest_usual_per_hour: f64,
    /// The share of attempts that failed, or were throttled, as they do now.
    pub failure_share: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct BudgetUse {
    pub name: String,
    pub max: f64,
    pub per: Option<String>,
    pub used: f64,
}

/// The highest rate that the input shows.
#[derive(Clone, Copy, Debug)]
pub enum Peak {
    InOneSecond(usize),
    Average { per_hour: f64, over: i64 },
}

/// How many members are active at a time.
#[derive(Clone, Copy, Debug)]
pub struct FleetGrowth {
    pub before: f64,
    pub now: f64,
}

/// How many hours the culprit has been active, and the median of its peers.
#[derive(Clone, Copy, Debug)]
pub struct Lifetimes {
    pub own: f64,
    pub peers: f64,
}

/// What a finding's comment draws on. Each is absent where the input or the rule has none.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// False when the incident is known only from exports with no times.
    pub has_times: bool,
    pub logs_outcomes: bool,
    pub logs_outcomes_throughout: bool,
    /// Whether the finding's error and `failure_share` are taken from the incident's last hours alone.
    pub fails_lately: bool,
    pub has_addresses: bool,
    pub has_events: bool,
    pub assumed_period: bool,
    /// The logged time of the incident, and how much of that is in the window.
    pub hours: f64,
    pub hours_in_window: f64,
    /// The time that `latest_per_hour` is taken over.
    pub latest_hours: f64,
    /// Everyone else's attempts at the operation, over the same time as `calls`.
    pub others_calls: u64,
    pub past: Option<Past>,
    /// The caller that leads, even where the culprit is not it alone.
    pub lead_caller: Option<String>,
    /// The share of the culprit's attempts at the main operation that failed with `error`, or were throttled.
    pub failure_share: f64,
    /// The main operation's share of its caller's calls.
    pub dominance: Option<f64>,
    pub fleet_growth: Option<FleetGrowth>,
    pub lifetimes: Option<Lifetimes>,
    /// For throttling with no culprit: who grew most, and by how many calls an hour.
    pub grew_most: Option<(String, f64)>,
    pub budget: Option<BudgetUse>,
    pub earlier_episode: Option<Window>,
    pub message: Option<String>,
    /// What its error means, if trying again cannot help.
    pub error_cause: Option<ErrorCause>,
    pub no_trigger: Option<NoTrigger>,
    /// The one credential that nearly all of its calls are made with.
    pub credential: Option<Credential>,
    pub cadence: Option<Cadence>,
    pub peak: Option<Peak>,
    pub limit: Option<Limit>,
    /// Each with the id to look it up by.
    pub first_call: Option<(Time, String)>,
    pub last_call: Option<(Time, String)>,
}

#[derive(Clone, Debug)]
pub struct Credential {
    pub principal: String,
    /// Whether it has sessions, as a role does.
    pub is_role: bool,
    /// The other callers that make the finding's operation with it.
    pub shared_with: Vec<String>,
}

/// The last run of a day that saw the finding.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Night {
    /// The end of the data that showed it, and its rate by then.
    pub through: Time,
    pub per_hour: f64,
}

/// Whose calls a layer of a chart shows, from the bottom up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layer {
    Others,
    /// The culprit's fleet, or what else its caller does.
    SameCaller(String),
    /// Another version of the culprit's program, or its own where it does no harm.
    Version(String),
    OthersThrottled,
    Culprit,
    CulpritThrottled,
    /// The two parts of a wasteful caller's calls.
    Needed,
    Avoidable,
}

/// The numbers behind a finding's chart. Series are calls an hour, one value for each of `intervals`.
#[derive(Clone, Debug, Default)]
pub struct ChartData {
    /// Empty when the input has no times.
    pub intervals: Vec<Window>,
    /// Set when the layers count a whole service, because the victims call other operations of it.
    pub service: Option<String>,
    pub layers: Vec<(Layer, Vec<f64>)>,
    /// The usual height of the whole stack. Empty when nothing precedes the onset.
    pub usual: Vec<f64>,
    /// The share of the first victim's calls that was throttled; `None` where it made no calls.
    pub victim_throttled: Vec<Option<f64>>,
    /// The busiest peers, in calls an hour.
    pub top_peers: Vec<(String, f64)>,
    /// Everyone else's attempts at the operation, by caller, most first.
    pub other_callers: Vec<(String, u64)>,
    /// How many callers are left out of `other_callers`, and their attempts.
    pub more_callers: Option<(u64, u64)>,
    /// What each night's run saw of the finding.
    pub nights: Vec<Night>,
}
