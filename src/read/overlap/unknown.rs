//! Counts of the account `unknown` may be those of a named one, and so cannot be totalled with it.

use super::export::{Export, clash};
use crate::model::{Dim, Fact, Facts, HOUR, Map, Set, Sym, Tenant, UNKNOWN, Window};

pub const NOTE: &str =
    "Left out of totals: the account `unknown`, which may be one of the named ones. Ingest it with --account.";

/// When one origin has calls of each service, in the account `unknown` or in any other.
#[derive(Default)]
struct Presence {
    unknown: Set<(Sym, Window)>,
    named: Set<(Sym, Window)>,
}

/// Each provider's `unknown`, if in the window it has calls of the same service and time as another origin's named accounts.
pub fn beside_named(exports: &[Export], facts: &Facts, window: Window) -> Vec<Tenant> {
    let is_an_account = |name: &Sym| facts.label_sets.iter().any(|label_set| label_set[Dim::Account] == *name);
    let Some(unknown) = facts.names.find(UNKNOWN).filter(is_an_account) else { return Vec::new() };
    let mut by_provider: Map<Sym, Map<usize, Presence>> = Map::default();
    let mut note = |origin: usize, row: &Fact, time: Window| {
        if !time.overlaps(window) {
            return;
        }
        let label_set = facts.label_set(row);
        let presence = by_provider.entry(label_set[Dim::Provider]).or_default().entry(origin).or_default();
        let side = if label_set[Dim::Account] == unknown { &mut presence.unknown } else { &mut presence.named };
        side.insert((label_set[Dim::Service], time));
    };
    for (origin, export) in exports.iter().enumerate() {
        export.rows.iter().for_each(|row| note(origin, row, export.file.window));
    }
    // Events are all one origin, being merged on id.
    facts.rows.iter().for_each(|row| note(exports.len(), row, Window::starting(row.time.floor(HOUR), HOUR)));

    by_provider.retain(|_, origins| may_count_twice(origins));
    by_provider.into_keys().map(|provider| Tenant { provider, account: unknown }).collect()
}

fn may_count_twice(origins: &Map<usize, Presence>) -> bool {
    for (origin, own) in origins {
        let others = origins.iter().filter(|(other, _)| *other != origin);
        for named in others.flat_map(|(_, presence)| &presence.named) {
            if own.unknown.iter().any(|unknown| may_be_the_same(*unknown, *named)) {
                return true;
            }
        }
    }
    false
}

/// An export with no service may have any.
fn may_be_the_same((service, time): (Sym, Window), (other_service, other_time): (Sym, Window)) -> bool {
    (service == other_service || service == 0 || other_service == 0) && clash(time, other_time)
}
