//! What calls cost at list prices.

use std::collections::BTreeMap;

use super::prices::{Price, PriceIndex, Prices};
use crate::model::cost::{
    Bill, CallCost, CallerCost, HOURS_IN_A_MONTH, Item, OperationCost, PriceUsed, TeamCost, Unpriced,
};
use crate::model::{DAY, Dim, Facts, HOUR, LabelSet, Set, Sym, Window, ratio};

/// Two periods are compared only if each has this share of the other's logged time. An account has joined if its
/// data begins too late to cover this share of the earlier period.
const LEAST_COVERED_SHARE: f64 = 0.9;
/// Sums are rounded to this, which is less than any call costs, so that 0.6 is not printed as 0.6000000000000001.
const PARTS_OF_A_DOLLAR: f64 = 1e9;

/// The calls of one label set, and the indices of the price list's entries that apply to them.
#[derive(Clone, Copy)]
struct Charge<'a> {
    label_set: &'a LabelSet,
    entry_indices: &'a [usize],
    calls: u64,
    calls_before: u64,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    calls: u64,
    usd: f64,
    usd_before: f64,
}

struct Biller<'a> {
    facts: &'a Facts,
    prices: &'a Prices,
    /// The period that the window is compared with, if there is one.
    before: Option<Window>,
}

/// The hours of `period` between the first data and the last, less gaps of `least_gap` or more in every account.
fn logged_hours(facts: &Facts, period: Window, least_gap: i64) -> f64 {
    let spans = Window::union(facts.rows_with_history().map(|fact| fact.span()).collect::<Set<Window>>());
    let (Some(first), Some(last)) = (spans.first(), spans.last()) else { return 0.0 };
    let extent = first.hull(*last);
    let gaps = extent.gaps(spans.iter().copied());
    let missing: i64 = gaps.iter().filter(|gap| gap.length() >= least_gap).map(|gap| gap.overlap(period)).sum();
    (extent.overlap(period) - missing) as f64 / HOUR as f64
}

/// The `paying` accounts whose data begins too late to cover the period `before`, so their cost only seems to grow.
fn accounts_that_joined(facts: &Facts, before: Window, paying: Set<Sym>) -> Vec<String> {
    let allowed_delay = ((1.0 - LEAST_COVERED_SHARE) * before.length() as f64) as i64;
    let latest_start = before.start + allowed_delay;
    let began_in_time: Set<Sym> = facts
        .rows_with_history()
        .filter(|fact| fact.time <= latest_start)
        .map(|fact| facts.label_set(&fact)[Dim::Account])
        .collect();
    let mut joined = Vec::from_iter(paying.difference(&began_in_time).map(|account| facts.show(*account)));
    joined.sort();
    joined
}

/// The period of the same length just before the window, if it has about as much data.
fn comparable_period(facts: &Facts, window: Window) -> Option<Window> {
    let earlier = Window::new(window.start - window.length(), window.start);
    let least_gap = HOUR;
    let hours_before = logged_hours(facts, earlier, least_gap);
    let hours_now = logged_hours(facts, window, least_gap);
    let are_alike = hours_before.min(hours_now) >= LEAST_COVERED_SHARE * hours_before.max(hours_now);
    (hours_before > 0.0 && are_alike).then_some(earlier)
}

/// A charge for each `selected` label set that has calls in the window or in the period `before`.
fn charges_of<'a>(
    facts: &'a Facts,
    price_index: &'a PriceIndex,
    selected: &[bool],
    window: Window,
    before: Option<Window>,
) -> Vec<Charge<'a>> {
    let mut charges: Vec<Charge<'a>> = Vec::with_capacity(facts.label_sets.len());
    for (number, label_set) in facts.label_sets.iter().enumerate() {
        charges.push(Charge {
            label_set,
            entry_indices: price_index.entries_of(number as u32),
            calls: 0,
            calls_before: 0,
        });
    }
    for fact in facts.rows_with_history().filter(|fact| selected[fact.label_set as usize]) {
        let charge = &mut charges[fact.label_set as usize];
        if fact.time >= window.start {
            charge.calls += fact.calls;
        } else if before.is_some_and(|before| fact.time >= before.start) {
            charge.calls_before += fact.calls;
        }
    }
    charges.retain(|charge| charge.calls + charge.calls_before > 0);
    charges
}

/// What the `selected` label sets cost. `facts` must also cover the equally long period before the window.
pub fn bill(facts: &Facts, window: Window, selected: &[bool], prices: &Prices) -> Bill {
    let before = comparable_period(facts, window);
    let price_index = prices.index(facts);
    let charges = charges_of(facts, &price_index, selected, window, before);
    let biller = Biller { facts, prices, before };
    let unrounded = biller.sum(&charges);
    let total = biller.rounded_cost(unrounded);
    // The quiet hours between a nightly job's runs are part of its month, so only gaps of a day are left out.
    let usd_per_hour = ratio(unrounded.usd, logged_hours(facts, window, DAY));
    let new_accounts = match before {
        Some(before) => accounts_that_joined(facts, before, biller.paying_accounts(&charges)),
        None => Vec::new(),
    };
    let calls_by_price = biller.entries_used(&charges);
    let unpriced = calls_by_price.iter().filter(|(price, _)| price.usd.is_none());
    Bill {
        window,
        data_through: None,
        total_usd: total.usd,
        usd_per_month: usd_per_hour * HOURS_IN_A_MONTH,
        new_accounts,
        before,
        before_usd: total.before_usd,
        callers: biller.callers(&charges),
        operations: biller.operations(&charges),
        teams: biller.teams(&charges),
        prices: calls_by_price.iter().filter_map(|(price, _)| cited_price(price)).collect(),
        unpriced: unpriced.map(|(price, calls)| Unpriced { item: price.name.clone(), calls: *calls }).collect(),
        off: prices.switched_off_charges.clone(),
        notes: Vec::new(),
    }
}

/// A price as the bill cites it. `None` if it is zero or unknown.
fn cited_price(price: &Price) -> Option<PriceUsed> {
    Some(PriceUsed {
        item: price.name.clone(),
        usd: price.usd.filter(|usd| *usd > 0.0)?,
        per: price.per,
        source: price.source.clone(),
        date: price.date.map(|date| date.to_string()),
    })
}

fn grouped<'a, K: Ord>(charges: &[Charge<'a>], key: impl Fn(&Charge) -> K) -> BTreeMap<K, Vec<Charge<'a>>> {
    let mut groups: BTreeMap<K, Vec<Charge>> = BTreeMap::new();
    for charge in charges {
        groups.entry(key(charge)).or_default().push(*charge);
    }
    groups
}

impl Biller<'_> {
    /// Adds up the calls that cost anything, and their cost. A call counts once, however many prices apply to it.
    fn sum(&self, charges: &[Charge]) -> Sum {
        let mut sum = Sum::default();
        for charge in charges {
            let usd_per_call: f64 =
                charge.entry_indices.iter().map(|&entry| self.prices.entries[entry].of_one_call()).sum();
            if usd_per_call > 0.0 {
                sum.calls += charge.calls;
                sum.usd += usd_per_call * charge.calls as f64;
                sum.usd_before += usd_per_call * charge.calls_before as f64;
            }
        }
        sum
    }

    fn rounded_cost(&self, sum: Sum) -> CallCost {
        let rounded = |usd: f64| (usd * PARTS_OF_A_DOLLAR).round() / PARTS_OF_A_DOLLAR;
        CallCost { calls: sum.calls, usd: rounded(sum.usd), before_usd: self.before.map(|_| rounded(sum.usd_before)) }
    }

    /// The sum of each group that costs anything in either period, costliest first. Ties are sorted by `name`.
    fn costliest_first<K: Copy>(&self, groups: &BTreeMap<K, Vec<Charge>>, name: impl Fn(K) -> String) -> Vec<(K, Sum)> {
        let mut sums: Vec<(K, Sum)> = groups.iter().map(|(key, charges)| (*key, self.sum(charges))).collect();
        sums.retain(|(_, sum)| sum.usd + sum.usd_before > 0.0);
        sums.sort_by(|(a_key, a), (b_key, b)| {
            let by_cost = b.usd.total_cmp(&a.usd).then(b.usd_before.total_cmp(&a.usd_before));
            by_cost.then_with(|| name(*a_key).cmp(&name(*b_key)))
        });
        sums
    }

    /// The cost of each value of `dim`, costliest first.
    fn sums_by(&self, charges: &[Charge], dim: Dim) -> Vec<(Sym, Sum)> {
        self.costliest_first(&grouped(charges, |charge| charge.label_set[dim]), |name| self.facts.name(name).to_owned())
    }

    fn paying_accounts(&self, charges: &[Charge]) -> Set<Sym> {
        let by_account = self.sums_by(charges, Dim::Account).into_iter();
        by_account.filter(|(_, sum)| sum.usd > 0.0).map(|(account, _)| account).collect()
    }

    fn operations(&self, charges: &[Charge]) -> Vec<OperationCost> {
        let sums = self.sums_by(charges, Dim::Operation).into_iter();
        sums.map(|(operation, sum)| OperationCost {
            operation: self.facts.show(operation),
            cost: self.rounded_cost(sum),
        })
        .collect()
    }

    fn teams(&self, charges: &[Charge]) -> Vec<TeamCost> {
        let sums = self.sums_by(charges, Dim::Team).into_iter();
        sums.map(|(team, sum)| TeamCost { team: self.facts.show_if_known(team), cost: self.rounded_cost(sum) })
            .collect()
    }

    fn callers(&self, charges: &[Charge]) -> Vec<CallerCost> {
        let facts = self.facts;
        let groups = grouped(charges, |charge| (charge.label_set[Dim::Caller], charge.label_set[Dim::Account]));
        let ranked =
            self.costliest_first(&groups, |(caller, account)| [facts.name(caller), facts.name(account)].concat());
        let mut callers = Vec::new();
        for ((caller, account), sum) in ranked {
            let own = &groups[&(caller, account)];
            let teams = self.sums_by(own, Dim::Team);
            let costliest_team = teams.first().map(|(team, _)| *team);
            callers.push(CallerCost {
                caller: facts.show(caller),
                account: facts.show(account),
                account_name: facts.directory.name(facts.shown(account)),
                team: costliest_team.and_then(|team| facts.show_if_known(team)),
                cost: self.rounded_cost(sum),
                items: self.items(own),
            });
        }
        callers
    }

    /// One item for each entry of the price list and operation.
    fn items(&self, charges: &[Charge]) -> Vec<Item> {
        // Each charge is split into one for each of its entries.
        let mut by_entry = Vec::new();
        for charge in charges {
            by_entry
                .extend(charge.entry_indices.chunks(1).map(|one_entry| Charge { entry_indices: one_entry, ..*charge }));
        }
        let groups = grouped(&by_entry, |charge| (charge.entry_indices[0], charge.label_set[Dim::Operation]));
        let ranked = self.costliest_first(&groups, |(_, operation)| self.facts.name(operation).to_owned());
        let mut items = Vec::new();
        for ((entry, operation), sum) in ranked {
            items.push(Item {
                item: self.prices.entries[entry].name.clone(),
                operation: self.facts.show(operation),
                cost: self.rounded_cost(sum),
            });
        }
        items
    }

    /// The entries of the price list that have calls in the window, in order, each with those calls.
    fn entries_used(&self, charges: &[Charge]) -> Vec<(&Price, u64)> {
        let mut calls = vec![0; self.prices.entries.len()];
        for charge in charges {
            for &entry in charge.entry_indices {
                calls[entry] += charge.calls;
            }
        }
        self.prices.entries.iter().zip(calls).filter(|(_, calls)| *calls > 0).collect()
    }
}
