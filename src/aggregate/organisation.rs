//! Callers across every account.

use super::frame::Sums;
use crate::caller::HIDDEN;
use crate::model::report::{CallerEverywhere, Totals};
use crate::model::{Dim, Facts, Filter, Sym, ratio};
use crate::read::Dataset;

/// The key columns of the sums.
const KEYS: [Dim; 3] = [Dim::Caller, Dim::Account, Dim::Team];
const CALLER: usize = 0;
const ACCOUNT: usize = 1;
const TEAM: usize = 2;

/// Each caller's totals across all accounts, busiest first. They agree with those of `top`.
pub fn callers_everywhere(dataset: &Dataset, filter: &Filter) -> anyhow::Result<Vec<CallerEverywhere>> {
    let facts = &dataset.facts;
    let is_summable = dataset.summable(filter);
    let mut sums = Sums::new(KEYS.len());
    for (number, totals) in dataset.totals_by_label_set().into_iter().enumerate() {
        if is_summable[number] && totals.calls > 0 {
            sums.add(KEYS.map(|dim| facts.label_sets[number][dim]), totals);
        }
    }
    let frame = sums.into_frame()?;
    let by_account = frame.nest([CALLER], [ACCOUNT])?;
    let by_team = frame.nest([CALLER], [TEAM])?;

    let totals_of = |caller: Sym| by_account[&[caller]].iter().map(|(_, totals)| *totals).sum::<Totals>();
    let ranked = facts.ranked(by_account.keys().map(|&[caller]| (caller, totals_of(caller).calls)));
    // Hidden calls count towards the shares, though they get no row.
    let all_calls: u64 = ranked.iter().map(|(_, calls)| calls).sum();
    let mut callers = Vec::new();
    for (caller, calls) in ranked.into_iter().filter(|(caller, _)| facts.name(*caller) != HIDDEN) {
        callers.push(CallerEverywhere {
            caller: facts.show(caller),
            totals: totals_of(caller),
            share: ratio(calls as f64, all_calls as f64),
            accounts: busiest_first(facts, &by_account[&[caller]]),
            teams: busiest_first(facts, &by_team[&[caller]]),
        });
    }
    Ok(callers)
}

fn busiest_first(facts: &Facts, parts: &[([Sym; 1], Totals)]) -> Vec<String> {
    let ranked = facts.ranked(parts.iter().map(|([name], totals)| (*name, totals.calls)));
    ranked.into_iter().filter_map(|(name, _)| facts.show_if_known(name)).collect()
}
