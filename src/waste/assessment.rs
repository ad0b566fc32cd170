//! What was found to be avoidable, before it is added up.

use std::sync::Arc;

use crate::model::waste::Remedy;
use crate::model::{DAY, HOUR, Map, RequestFact, Set, Sym, Time, Window};

/// The avoidable calls of one row: a stream's calls that have one outline and one result.
#[derive(Clone, Copy, Debug)]
pub struct Avoidable {
    pub span: Window,
    pub label_set: u32,
    /// The label set that is to blame. It is another only where AWS called on its behalf.
    pub blamed_label_set: u32,
    pub request: Sym,
    pub remedy: Remedy,
    pub is_suspected: bool,
    pub calls: u64,
    pub micros: u64,
    /// All of the row's calls, avoidable or not.
    pub row_calls: u64,
    /// Zero where the calls only go with others that a pattern judged, as retries and later pages do.
    pub evidence: PatternEvidence,
}

impl Avoidable {
    /// That `share` of the fact's calls and server time, blamed on its own label set and with no evidence yet.
    pub(super) fn part_of(fact: &RequestFact, share: f64, remedy: Remedy) -> Avoidable {
        Avoidable {
            span: fact.span,
            label_set: fact.label_set,
            blamed_label_set: fact.label_set,
            request: fact.request,
            remedy,
            is_suspected: false,
            calls: (share * fact.amounts.calls as f64).round() as u64,
            micros: (share * fact.amounts.micros as f64).round() as u64,
            row_calls: fact.amounts.calls,
            evidence: PatternEvidence::default(),
        }
    }
}

/// What the pattern saw.
#[derive(Clone, Copy, Debug, Default)]
pub struct PatternEvidence {
    pub calls: u64,
    pub different_requests: u32,
    /// Only the first row of a stream counts them.
    pub members: u32,
    pub figure_to_quote: f32,
}

/// Some calls of a label set that could not be judged.
#[derive(Clone, Copy, Debug)]
pub struct Unjudged {
    pub span: Window,
    pub label_set: u32,
    pub calls: u64,
}

#[derive(Default)]
pub struct Assessment {
    pub avoidable: Vec<Avoidable>,
    /// The log hides their requests.
    pub with_hidden_requests: Vec<Unjudged>,
    /// Stored without counts of their requests.
    pub without_requests: Vec<Unjudged>,
    /// By provider, the times that have data.
    pub(super) logged: Map<Sym, Set<Window>>,
}

impl Assessment {
    /// How many hours of `period` lie between a provider's first data and its last. Gaps of a day or more are left out,
    /// but shorter ones, as between a nightly job's runs, count.
    pub fn logged_hours(&self, provider: Sym, period: Window) -> f64 {
        let spans = Window::union(self.logged.get(&provider).into_iter().flatten().copied());
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else { return 0.0 };
        let whole = first.hull(*last);
        let gaps = whole.gaps(spans.iter().copied());
        let missing: i64 = gaps.iter().filter(|gap| gap.length() >= DAY).map(|gap| gap.overlap(period)).sum();
        (whole.overlap(period) - missing) as f64 / HOUR as f64
    }
}

/// How many of each label set's calls in each hour are avoidable.
#[derive(Clone, Debug, Default)]
pub struct AvoidableByHour {
    /// The time that was judged.
    pub window: Window,
    calls: Arc<Map<(u32, Time), u64>>,
    unknown: Arc<Set<(u32, Time)>>,
}

impl AvoidableByHour {
    /// Adds up the `assessment` by label set and hour. Calls that are only suspected are left out.
    pub fn of(assessment: &Assessment, window: Window) -> AvoidableByHour {
        let mut calls: Map<(u32, Time), u64> = Map::default();
        for part in assessment.avoidable.iter().filter(|part| !part.is_suspected) {
            *calls.entry((part.label_set, part.span.start.floor(HOUR))).or_default() += part.calls;
        }
        let unjudged = assessment.without_requests.iter().chain(&assessment.with_hidden_requests);
        let unknown = unjudged.map(|it| (it.label_set, it.span.start.floor(HOUR))).collect();
        AvoidableByHour { window, calls: Arc::new(calls), unknown: Arc::new(unknown) }
    }

    pub fn calls(&self, label_set: u32, hour: Time) -> f64 {
        self.calls.get(&(label_set, hour)).map_or(0.0, |calls| *calls as f64)
    }

    pub fn is_unknown(&self, label_set: u32, hour: Time) -> bool {
        self.unknown.contains(&(label_set, hour))
    }
}
