//! How long calls took the server, before and after a change. A fix can make them cheaper and no fewer.

use crate::model::diff::SecondsPerCall;
use crate::model::{Dim, Facts, Map, Set, Tenant, Window, ratio, to_seconds};
use crate::traffic::{DataPoint, Traffic};

/// Calls are cheaper once they take this many times less, beyond what the whole server has gained.
const CHEAPER: f64 = 2.0;
/// Quicker calls vary that much with the server's load alone.
const LEAST_SECONDS: f64 = 0.05;

#[derive(Clone, Copy, Default)]
struct Timed {
    calls: u64,
    micros: u64,
}

impl Timed {
    fn add(&mut self, more: Timed) {
        self.calls += more.calls;
        self.micros += more.micros;
    }
}

#[derive(Clone, Copy, Default)]
struct BothSides {
    before: Timed,
    after: Timed,
}

impl BothSides {
    fn total<'a>(parts: impl Iterator<Item = &'a BothSides>) -> BothSides {
        let mut total = BothSides::default();
        for part in parts {
            total.before.add(part.before);
            total.after.add(part.after);
        }
        total
    }

    fn per_call(self) -> SecondsPerCall {
        let mean = |side: Timed| ratio(to_seconds(side.micros), side.calls as f64);
        SecondsPerCall { before: mean(self.before), after: mean(self.after) }
    }
}

/// Only calls with a duration are counted.
#[derive(Default)]
pub struct Durations {
    /// Each account's calls, by label set.
    by_tenant: Map<Tenant, Map<u32, BothSides>>,
}

impl Durations {
    /// Adds up each label set's timed calls and their durations, `before` and `after` a change. The two windows must
    /// meet at the change, with no gap between them.
    pub fn of(facts: &Facts, before: Window, after: Window) -> Durations {
        let mut durations = Durations::default();
        let both_windows = before.hull(after);
        for fact in facts.rows_with_history().filter(|fact| fact.micros() > 0 && both_windows.contains(fact.time)) {
            let by_label_set = durations.by_tenant.entry(facts.label_set(&fact).tenant()).or_default();
            let sides = by_label_set.entry(fact.label_set).or_default();
            let side = if before.contains(fact.time) { &mut sides.before } else { &mut sides.after };
            side.add(Timed { calls: fact.calls, micros: fact.micros() });
        }
        durations
    }

    /// The seconds that a call of `own` took before and after, if they have fallen by clearly more than other callers'.
    pub fn cheaper(&self, traffic: &Traffic, own: &[&DataPoint]) -> Option<SecondsPerCall> {
        let by_label_set = self.by_tenant.get(&traffic.tenant())?;
        let label_sets: Set<u32> = own.iter().map(|point| point.label_set).collect();
        let ours = BothSides::total(label_sets.iter().filter_map(|label_set| by_label_set.get(label_set))).per_call();
        let is_timed_after = ours.after > 0.0;
        if ours.before < LEAST_SECONDS || !is_timed_after {
            return None;
        }
        // The server's speed-up is measured on other callers, since this one's other calls may have had the same fix.
        let caller = own.first()?.caller;
        let is_anothers = |label_set: u32| traffic.facts.label_sets[label_set as usize][Dim::Caller] != caller;
        let of_others = by_label_set.iter().filter(|(label_set, _)| is_anothers(**label_set));
        let theirs = BothSides::total(of_others.map(|(_, sides)| sides)).per_call();
        let server_speedup = ratio(theirs.before, theirs.after).max(1.0);
        (ours.before >= CHEAPER * server_speedup * ours.after).then_some(ours)
    }
}
