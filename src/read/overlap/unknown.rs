//! Counts of the account `unknown` may be those of a named one, and so cannot be totalled with it.

use super::export::{Export, overlap_significantly};
use crate::model::{Dim, EMPTY, Facts, HOUR, LabelSet, Map, Set, Sym, Tenant, UNKNOWN, Window};

pub const NOTE: &str =
    "Left out of totals: the account `unknown`, which may be one of the named ones. Ingest it with --account.";

/// A time in which a service has calls.
#[derive(PartialEq, Eq, Hash)]
struct ServiceTime {
    service: Sym,
    time: Window,
}

impl ServiceTime {
    /// An export with no service may have any.
    fn may_share_calls(&self, other: &ServiceTime) -> bool {
        let may_be_one_service = self.service == other.service || self.service == EMPTY || other.service == EMPTY;
        may_be_one_service && overlap_significantly(self.time, other.time)
    }
}

/// When one origin has calls of each service, in the account `unknown` or in any other.
#[derive(Default)]
struct Presence {
    unknown: Set<ServiceTime>,
    named: Set<ServiceTime>,
}

/// Each origin's presence in a window.
struct Presences {
    window: Window,
    unknown_account: Sym,
    /// By provider, and then by origin.
    by_provider: Map<Sym, Map<usize, Presence>>,
}

impl Presences {
    fn add(&mut self, origin: usize, label_set: &LabelSet, time: Window) {
        if !time.overlaps(self.window) {
            return;
        }
        let presence = self.by_provider.entry(label_set[Dim::Provider]).or_default().entry(origin).or_default();
        let service_time = ServiceTime { service: label_set[Dim::Service], time };
        if label_set[Dim::Account] == self.unknown_account {
            presence.unknown.insert(service_time);
        } else {
            presence.named.insert(service_time);
        }
    }
}

/// The `unknown` accounts that may repeat a named account's calls: in the window, another origin has calls of a named
/// account to the same service at the same time.
pub fn accounts_at_risk(exports: &[Export], facts: &Facts, window: Window) -> Vec<Tenant> {
    let is_an_account = |name: &Sym| facts.label_sets.iter().any(|label_set| label_set[Dim::Account] == *name);
    let Some(unknown_account) = facts.names.find(UNKNOWN).filter(is_an_account) else { return Vec::new() };
    let mut presences = Presences { window, unknown_account, by_provider: Map::default() };
    for (origin, export) in exports.iter().enumerate() {
        for row in &export.rows {
            presences.add(origin, facts.label_set(row), export.file.window);
        }
    }
    // Events are all one origin, being merged on id.
    let events_origin = exports.len();
    for row in &facts.rows {
        presences.add(events_origin, facts.label_set(row), Window::starting(row.time.floor(HOUR), HOUR));
    }
    let at_risk = presences.by_provider.into_iter().filter(|(_, origins)| may_count_twice(origins));
    at_risk.map(|(provider, _)| Tenant { provider, account: unknown_account }).collect()
}

/// Whether one origin's calls in the account `unknown` may be another origin's calls in a named account.
fn may_count_twice(origins: &Map<usize, Presence>) -> bool {
    for (origin, own) in origins {
        let others = origins.iter().filter(|(other, _)| *other != origin);
        for named in others.flat_map(|(_, presence)| &presence.named) {
            if own.unknown.iter().any(|unknown| unknown.may_share_calls(named)) {
                return true;
            }
        }
    }
    false
}
