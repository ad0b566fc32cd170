//! What a rule is given for one account, and the steps that turn its episodes into candidates.

use std::cmp::Reverse;
use std::sync::OnceLock;

use super::candidate::Candidate;
use super::other_accounts::CounterpartCache;
use super::params;
use super::thresholds::Thresholds;
use crate::model::evidence::{DetectionRule, Figures};
use crate::model::{Dim, HOUR, Kind, Map, Set, Severity, Sym, Window};
use crate::series::params::{LEAST_BASELINE_INTERVALS, RECOVERY_THRESHOLD_SHARE};
use crate::series::{Episode, Series, Span};
use crate::traffic::{CallLookup, DataPoint, Slice, Traffic};

pub struct RuleContext<'a> {
    pub account: usize,
    pub traffic: &'a Traffic<'a>,
    /// Every account, this one included, since workloads move between them.
    pub all_accounts: &'a [Traffic<'a>],
    pub counterpart_cache: &'a CounterpartCache,
    pub thresholds: &'a Thresholds,
    pub lookup: &'a dyn CallLookup,
    // What would otherwise be worked out again for each candidate.
    busiest_callers: OnceLock<Vec<(Sym, Series)>>,
    shared_services: OnceLock<SharedServices>,
}

/// The services that several callers use, and all the calls to them.
struct SharedServices {
    services: Set<Sym>,
    calls: Series,
}

impl<'a> RuleContext<'a> {
    /// A context for each account that has calls in the window.
    pub fn of_each(
        accounts: &'a [Traffic<'a>],
        counterpart_cache: &'a CounterpartCache,
        thresholds: &'a Thresholds,
        lookup: &'a dyn CallLookup,
    ) -> Vec<RuleContext<'a>> {
        let context = |(account, traffic)| RuleContext {
            account,
            traffic,
            all_accounts: accounts,
            counterpart_cache,
            thresholds,
            lookup,
            busiest_callers: OnceLock::new(),
            shared_services: OnceLock::new(),
        };
        accounts.iter().enumerate().filter(|(_, traffic)| !traffic.window.is_empty()).map(context).collect()
    }

    /// A new candidate in this account: a warning, with no suppression tried yet.
    pub fn candidate(&self, kind: Kind, rule: DetectionRule, slice: Slice, episode: &Episode) -> Candidate {
        Candidate {
            account: self.account,
            kind,
            rule,
            severity: Severity::Warning,
            suppression: None,
            // A slice has an error only if the rule is about failing calls.
            new_error: slice.value_of(Dim::Error),
            slice,
            episode: episode.clone(),
            time: self.traffic.timeline.time_of(&episode.span),
            has_onset: self.shows_onset(episode),
            far_exceeds_past_peak: false,
            figures: Figures::default(),
            samples: Default::default(),
            object: None,
            correlation: None,
            waste_impact: None,
        }
    }

    /// Whether there is enough data before `episode` to show that it began, and was not there all along.
    fn shows_onset(&self, episode: &Episode) -> bool {
        let intervals_before = episode.span.start;
        if self.traffic.is_timed(episode.span.start) {
            return intervals_before >= params::INTERVALS_BEFORE_ONSET;
        }
        // The data comes from nightly exports that hold only totals. Healthy traffic can grow tenfold from one export
        // to the next, so more of them are needed.
        intervals_before >= LEAST_BASELINE_INTERVALS
    }

    /// A cheap filter before a search: whether `points` are many and recent enough to hold an episode worth listing.
    /// `alerting_excess` is the fewest extra calls that the rule alerts on.
    pub fn could_matter<'c>(&self, points: impl IntoIterator<Item = &'c DataPoint>, alerting_excess: f64) -> bool {
        let first_recent_interval = self.traffic.timeline.before(self.traffic.window.start, params::LONGEST_LULL).start;
        let mut calls = 0.0;
        let mut last_interval = 0;
        for point in points {
            calls += point.calls;
            last_interval = point.at.max(last_interval);
        }
        calls >= params::LEAST_LISTED_SHARE * alerting_excess && last_interval >= first_recent_interval
    }

    /// A cheap filter before a search: whether one caller's calls of one operation are ever fast enough to be in an
    /// episode, and also pass [`Self::could_matter`]. `floor` is the smallest rise that alerts, in calls an hour.
    pub fn could_run_away(&self, stream: &[DataPoint], floor: f64) -> bool {
        let intervals = &self.traffic.timeline.intervals;
        // An episode's threshold is never below `floor`, and the episode includes rates down to this share of it.
        let least_per_hour = RECOVERY_THRESHOLD_SHARE * floor;
        let is_fast = |in_one_interval: &[DataPoint]| {
            let calls: f64 = in_one_interval.iter().map(|point| point.calls).sum();
            let interval = intervals[in_one_interval[0].at];
            calls * HOUR as f64 >= least_per_hour * interval.length() as f64
        };
        let mut by_interval = stream.chunk_by(|a, b| a.at == b.at);
        by_interval.any(is_fast) && self.could_matter(stream, self.thresholds.min_calls)
    }

    /// Whether an episode belongs in the report: it reaches into the window, or is ongoing and paused shortly before
    /// it.
    pub fn is_in_report(&self, episode: &Episode) -> bool {
        let intervals = &self.traffic.timeline.intervals;
        let first = self.traffic.window.start;
        let lull = intervals[first].start - intervals[episode.span.end - 1].end;
        let reaches_window = episode.span.end > first;
        reaches_window || (episode.ongoing && lull <= params::LONGEST_LULL)
    }

    /// Judges the episodes that the window shows, latest first. Keeps each culprit's latest alerting candidate, and a
    /// suppressed candidate only if it is the latest of all. `alerting_excess` is the fewest extra calls that the
    /// rule alerts on.
    pub fn select_candidates(
        &self,
        episodes: &[Episode],
        alerting_excess: f64,
        judge: impl Fn(&Episode) -> Option<Candidate>,
    ) -> Vec<Candidate> {
        // Since the latest are judged first, these are all later than the episode that is being judged.
        let mut selected: Vec<Candidate> = Vec::new();
        for episode in self.worth_judging(episodes, alerting_excess) {
            let Some(mut candidate) = judge(episode) else { continue };
            if candidate.is_alerting() {
                // A later episode that overlaps this one was measured against a past that this one had already raised.
                replace_raised_baselines(&mut selected, &candidate);
            }
            if is_superseded(&candidate, &selected) {
                continue;
            }
            candidate.figures.earlier_episode = self.earlier_long_episode(&candidate, episodes);
            selected.push(candidate);
        }
        selected
    }

    fn earlier_long_episode(&self, candidate: &Candidate, episodes: &[Episode]) -> Option<Window> {
        let earlier = episodes.iter().rfind(|other| other.is_long() && other.span.end <= candidate.span().start)?;
        Some(self.traffic.timeline.time_of(&earlier.span))
    }

    /// The episodes in the report that come near `alerting_excess`, the fewest extra calls that the rule alerts on.
    /// A finished burst is left out unless it is the largest. Ongoing episodes come first, and then the latest.
    fn worth_judging<'e>(&self, episodes: &'e [Episode], alerting_excess: f64) -> Vec<&'e Episode> {
        let mut kept: Vec<&Episode> = episodes.iter().filter(|episode| self.is_in_report(episode)).collect();
        kept.retain(|episode| episode.excess() >= params::LEAST_LISTED_SHARE * alerting_excess);
        let largest_excess = kept.iter().map(|episode| episode.excess()).fold(0.0, f64::max);
        let is_finished_burst = |episode: &Episode| !episode.has_plateau() && !episode.ongoing;
        kept.retain(|episode| !is_finished_burst(episode) || episode.excess() == largest_excess);
        kept.sort_by_key(|episode| Reverse((episode.ongoing, episode.span.start)));
        kept
    }

    /// The unthrottled calls of the largest callers.
    pub fn busiest_callers(&self) -> &[(Sym, Series)] {
        let traffic = self.traffic;
        self.busiest_callers.get_or_init(|| {
            let ranked = traffic.split(&traffic.points, &traffic.timeline.all(), Dim::Caller);
            let unthrottled = |caller: Sym| traffic.series(traffic.unthrottled(traffic.of_caller(caller)));
            ranked.into_iter().take(params::CALLERS_COMPARED).map(|(caller, _)| (caller, unthrottled(caller))).collect()
        })
    }

    /// `calls` as a share of the account's calls during `span`. The total covers the services that several callers use,
    /// and those that only `caller` uses. Another caller's private service is left out, since nobody competes for it.
    pub fn share_of_account(&self, calls: f64, caller: Sym, span: &Span) -> f64 {
        let shared = self.shared_services.get_or_init(|| self.find_shared_services());
        let calls_to_shared_services = shared.calls.calls(span);
        let own_streams = Traffic::streams(self.traffic.of_caller(caller));
        let private_streams = own_streams.filter(|stream| !shared.services.contains(&self.service_of(stream)));
        let calls_to_own_private_services = Traffic::calls(private_streams.flatten(), span);
        calls / (calls_to_shared_services + calls_to_own_private_services)
    }

    fn service_of(&self, stream: &[DataPoint]) -> Sym {
        self.traffic.label_set(&stream[0])[Dim::Service]
    }

    fn find_shared_services(&self) -> SharedServices {
        let mut first_callers: Map<Sym, Sym> = Map::default();
        let mut services = Set::default();
        for stream in Traffic::streams(&self.traffic.points) {
            let service = self.service_of(stream);
            let caller = stream[0].caller;
            if *first_callers.entry(service).or_insert(caller) != caller {
                services.insert(service);
            }
        }
        let streams =
            Traffic::streams(&self.traffic.points).filter(|stream| services.contains(&self.service_of(stream)));
        SharedServices { calls: self.traffic.series(streams.flatten()), services }
    }
}

/// Gives the baseline of `earlier` to those of `later_candidates` that overlap it and have the same culprit.
///
/// If a rate goes from 100 to 1,000 and then to 10,000, the second rise's own baseline includes the first rise. The
/// normal rate is still 100.
fn replace_raised_baselines(later_candidates: &mut [Candidate], earlier: &Candidate) {
    for later in later_candidates {
        if have_same_culprit(earlier, later) && later.time.overlaps(earlier.time) {
            later.episode.baseline = earlier.episode.baseline.clone();
        }
    }
}

/// Whether `earlier` is left out of the report in favour of one of `later_candidates`.
fn is_superseded(earlier: &Candidate, later_candidates: &[Candidate]) -> bool {
    if earlier.is_alerting() {
        // Every culprit must be reported, so only a later alert about the same culprit can replace this alert.
        later_candidates.iter().any(|later| later.is_alerting() && have_same_culprit(earlier, later))
    } else {
        // A suppressed candidate alerts nobody, so it is listed only if the series has nothing newer to show.
        !later_candidates.is_empty()
    }
}

fn have_same_culprit(a: &Candidate, b: &Candidate) -> bool {
    a.slice.matchers == b.slice.matchers
}
