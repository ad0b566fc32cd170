//! The part of a cause that is in one account, and its rates.

use std::collections::BTreeMap;

use crate::detect::Candidate;
use crate::detect::onset::dividing_rate;
use crate::model::{Correlation, Dim, HOUR, Kind, MINUTE, Sym, Time, Window, ratio};
use crate::series::params::FINEST;
use crate::series::{Baseline, Series, Span, overlap};
use crate::traffic::{DataPoint, Traffic};

/// The latest rate of an incident is over this last part of it, and no more than these hours.
const LATEST_PART: i64 = 3;
pub const LATEST_HOURS: i64 = 3 * HOUR;

pub struct AccountPart<'a> {
    pub traffic: &'a Traffic<'a>,
    /// The first one leads.
    pub culprits: Vec<&'a Candidate>,
    /// The data points that they are blamed for, and the same whatever their agent, since a release inherits its past.
    pub points: Vec<&'a DataPoint>,
    pub lineage: Vec<&'a DataPoint>,
    /// The operations that its figures count, and everyone's attempts at them.
    pub operations: Vec<Sym>,
    pub total: Series,
    pub onset: Time,
    pub span: Span,
    /// The part of `span` that is in the window.
    pub shown: Span,
}

/// The minute within its first interval at which the calls stepped up, or stopped.
fn onset(traffic: &Traffic, candidate: &Candidate) -> Time {
    let first = traffic.timeline.intervals[candidate.span().start];
    let samples = &candidate.samples.first;
    if let (Kind::Silence, Some(last)) = (candidate.kind, candidate.samples.last.times.last()) {
        return last.ceil(MINUTE);
    }
    let middle = dividing_rate(&candidate.episode, first);
    let lead = |start: Time| {
        let calls = samples.times.len() - samples.times.partition_point(|time| *time < start);
        calls as f64 - middle * Window::new(start, first.end).hours()
    };
    let minutes = first.steps(MINUTE).filter(|_| !samples.times.is_empty() && middle.is_finite());
    let step = minutes.max_by(|a, b| lead(*a).total_cmp(&lead(*b))).filter(|start| lead(*start) > 0.0);
    step.or(samples.times.first().map(|time| time.floor(MINUTE))).unwrap_or(first.start).max(first.start)
}

impl<'a> AccountPart<'a> {
    /// One for each account in which the culprits make the main operation. That of the lead comes first.
    pub fn all_of(accounts: &'a [Traffic<'a>], cause: &'a [Candidate]) -> Vec<AccountPart<'a>> {
        let lead = &cause[0];
        let is_on_it = |it: &&Candidate| {
            it.slice.operation() == lead.slice.operation() || it.correlation == Some(Correlation::Fight)
        };
        let mut by_account: BTreeMap<(bool, usize), Vec<&Candidate>> = BTreeMap::new();
        // Rates of different times must not be added up.
        for part in cause.iter().filter(|part| part.is_counted() && part.time.overlaps(lead.time)).filter(is_on_it) {
            by_account.entry((part.account != lead.account, part.account)).or_default().push(part);
        }
        by_account.into_iter().map(|((_, account), culprits)| AccountPart::new(&accounts[account], culprits)).collect()
    }

    fn new(traffic: &'a Traffic<'a>, culprits: Vec<&'a Candidate>) -> AccountPart<'a> {
        let hull = |span: Span, it: &&Candidate| span.start.min(it.span().start)..span.end.max(it.span().end);
        let span = culprits.iter().fold(culprits[0].span().clone(), hull);
        let inherited = |it: &&Candidate| {
            let mut points = it.slice.without(&[Dim::Agent]).points(traffic);
            points.retain(|point| it.counted_operations().contains(&point.operation));
            points
        };
        let mut operations: Vec<_> = culprits.iter().flat_map(|it| it.counted_operations()).copied().collect();
        operations.sort_unstable();
        operations.dedup();
        let total = traffic.totals(&operations).attempts;
        AccountPart {
            points: culprits.iter().flat_map(|it| it.main_points(traffic)).collect(),
            lineage: culprits.iter().flat_map(inherited).collect(),
            total,
            operations,
            onset: culprits.iter().map(|it| onset(traffic, it)).min().unwrap_or_default(),
            shown: overlap(&span, &traffic.window),
            traffic,
            culprits,
            span,
        }
    }

    pub fn is_timed(&self) -> bool {
        self.traffic.is_timed(self.span.end - 1)
    }

    /// What rates are taken over. Exports with no times are separate nights, which the window picks among.
    pub fn measured(&self) -> &Span {
        if self.is_timed() || self.shown.is_empty() { &self.span } else { &self.shown }
    }

    pub fn calls_shown(&self, points: &[&DataPoint]) -> f64 {
        Traffic::calls(points.iter().copied(), &self.shown)
    }

    /// Everyone's streams of its operations.
    pub fn everyones(&self) -> impl Iterator<Item = &'a [DataPoint]> {
        self.operations.iter().flat_map(|operation| self.traffic.of_operation(*operation))
    }

    /// Their data points, but only those of the leading culprit's caller, if it has one.
    pub fn callers_own(&self) -> Vec<&'a DataPoint> {
        let Some(caller) = self.culprits[0].slice.value_of(Dim::Caller) else {
            return self.everyones().flatten().collect();
        };
        self.traffic.of_caller(caller).iter().filter(|point| self.operations.contains(&point.operation)).collect()
    }

    pub fn lineage_series(&self) -> Series {
        self.traffic.series(self.lineage.iter().copied())
    }

    /// The logged time from the onset on.
    pub fn hours(&self) -> f64 {
        let timeline = &self.traffic.timeline;
        let span = self.measured();
        timeline.hours(span) - Window::new(timeline.intervals[span.start].start, self.onset).hours().max(0.0)
    }

    pub fn per_hour(&self) -> f64 {
        ratio(Traffic::calls(self.points.iter().copied(), self.measured()), self.hours())
    }

    /// The last part of the incident.
    pub fn latest(&self) -> Span {
        let timeline = &self.traffic.timeline;
        let length = (timeline.length(&self.span) / LATEST_PART).clamp(FINEST, LATEST_HOURS);
        overlap(&timeline.before(self.span.end, length), &self.span)
    }

    pub fn latest_per_hour(&self) -> f64 {
        self.traffic.series(self.points.iter().copied()).rate(&self.latest())
    }

    /// The baseline of a series before the onset.
    pub fn baseline(&self, series: &Series) -> Option<Baseline> {
        let lead = Some(self.culprits[0]).filter(|lead| lead.has_onset)?;
        // A step within an episode has a past of its own, and so has a leak. A caller has none before its birth.
        let judged_by = &lead.episode.baseline.past;
        let known =
            judged_by.start..if judged_by.is_empty() { self.span.start } else { judged_by.end.min(self.span.start) };
        let since_birth = series.birth().max(known.start)..known.end;
        Baseline::fit(series, since_birth).or_else(|| Baseline::fit(series, known))
    }

    /// The rate that its baseline expects of a series during the incident.
    pub fn expected_of(&self, series: &Series) -> f64 {
        self.baseline(series)
            .map_or(0.0, |it| series.expected(&it, &self.span) / self.traffic.timeline.hours(&self.span))
    }
}

pub fn sum(account_parts: &[AccountPart], figure: impl Fn(&AccountPart) -> f64) -> f64 {
    account_parts.iter().fold(0.0, |sum, account_part| sum + figure(account_part))
}

/// The value that nearly all the calls have in every account, if there is one.
pub fn shared(account_parts: &[AccountPart], dim: Dim) -> Option<Sym> {
    let mut values = account_parts.iter().map(|account_part| {
        account_part.traffic.shared_value(&account_part.points, &account_part.culprits[0].active_span(), dim)
    });
    values.next()?.filter(|first| values.all(|value| value == Some(*first)))
}
