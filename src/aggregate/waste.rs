//! Adds up avoidable calls by their fix: one caller, operation and pattern in one account.
//!
//! A "part" is an [`Avoidable`]. Its `label_set` made the calls, and its `owner` is the label set to blame. The two
//! differ only for "on-behalf" calls, which AWS made because of the owner's own calls.

use std::cmp::{Ordering, Reverse};
use std::ops::AddAssign;

use anyhow::Result;

use super::frame::{Summable, Sums};
use crate::figures::Prices;
use crate::model::cost::HOURS_IN_A_MONTH;
use crate::model::report::Totals;
use crate::model::waste::MemberAverages;
use crate::model::{
    Dim, Facts, HOUR, Map, Numbering, Provider, SECOND, SECONDS_IN_AN_HOUR, Set, Sym, Tenant, Time, Window, ratio,
};
use crate::read::Dataset;
use crate::waste::{Avoidable, GroupKey, WasteGroup, WasteHour};

/// Sums are of whole numbers, so that they do not depend on their order. No call costs less than a nanodollar.
const NANODOLLARS_IN_A_DOLLAR: f64 = 1e9;
/// The `size` in a pattern's evidence is a float, so it is summed in thousandths.
const SIZE_FIXED_POINT_SCALE: f64 = 1e3;

#[derive(Clone, Copy, Default)]
struct WasteSums {
    avoidable_own_calls: u64,
    avoidable_on_behalf_calls: u64,
    /// Avoidable or not.
    total_on_behalf_calls: u64,
    micros: u64,
    nanodollars: u64,
    /// What the patterns saw.
    judged_calls: u64,
    different_requests: u64,
    /// The time over which each different request was counted, added up: 3 requests in one hour give 3 × 3,600.
    observed_seconds: u64,
    members: u64,
    /// The size, in thousandths, times the judged calls.
    weighted_size: u64,
}

impl Summable for WasteSums {
    const COLUMNS: usize = 10;

    #[rustfmt::skip]
    fn numbers(self) -> impl IntoIterator<Item = u64> {
        [self.avoidable_own_calls, self.avoidable_on_behalf_calls, self.total_on_behalf_calls, self.micros,
            self.nanodollars, self.judged_calls, self.different_requests, self.observed_seconds, self.members,
            self.weighted_size]
    }

    #[rustfmt::skip]
    fn from_numbers(mut next: impl FnMut() -> u64) -> WasteSums {
        WasteSums {
            avoidable_own_calls: next(), avoidable_on_behalf_calls: next(), total_on_behalf_calls: next(),
            micros: next(), nanodollars: next(), judged_calls: next(), different_requests: next(),
            observed_seconds: next(), members: next(), weighted_size: next(),
        }
    }
}

impl AddAssign for WasteSums {
    fn add_assign(&mut self, more: WasteSums) {
        let mut sums = self.numbers().into_iter().zip(more.numbers()).map(|(ours, theirs)| ours + theirs);
        *self = WasteSums::from_numbers(|| sums.next().unwrap_or(0));
    }
}

impl WasteSums {
    /// What one part adds to the sums of its group.
    fn of(part: &Avoidable, usd_a_call: f64) -> WasteSums {
        let evidence = part.evidence;
        // Otherwise AWS made the calls on the owner's behalf.
        let is_own = part.blamed_label_set == part.label_set;
        // Different requests are counted hour by hour. A suspected part is taken as one request over its whole span.
        let counted_over = if part.is_suspected { part.span.length() } else { part.span.length().min(HOUR) };
        WasteSums {
            avoidable_own_calls: if is_own { part.calls } else { 0 },
            avoidable_on_behalf_calls: if is_own { 0 } else { part.calls },
            total_on_behalf_calls: if is_own { 0 } else { part.row_calls },
            micros: part.micros,
            nanodollars: (usd_a_call * part.calls as f64 * NANODOLLARS_IN_A_DOLLAR).round() as u64,
            judged_calls: evidence.calls,
            different_requests: evidence.different_requests.into(),
            observed_seconds: u64::from(evidence.different_requests) * (counted_over / SECOND) as u64,
            members: evidence.members.into(),
            weighted_size: (f64::from(evidence.pattern_figure) * evidence.calls as f64 * SIZE_FIXED_POINT_SCALE) as u64,
        }
    }

    /// What one member does, on average. `span_count` hours, or other periods, were added up.
    fn per_member(&self, span_count: usize) -> MemberAverages {
        MemberAverages {
            members: ratio(self.members as f64, span_count as f64),
            requests: ratio(self.different_requests as f64, self.members as f64),
            times_an_hour: ratio(self.judged_calls as f64, self.observed_seconds as f64) * SECONDS_IN_AN_HOUR,
            size: ratio(self.weighted_size as f64 / SIZE_FIXED_POINT_SCALE, self.judged_calls as f64),
        }
    }
}

fn key_of(part: &Avoidable, facts: &Facts) -> GroupKey {
    let blamed = &facts.label_sets[part.blamed_label_set as usize];
    GroupKey {
        tenant: blamed.tenant(),
        caller: blamed[Dim::Caller],
        operation: blamed[Dim::Operation],
        pattern: part.remedy.pattern(),
        is_suspected: part.is_suspected,
    }
}

/// A group, while it is being added up.
struct PartialGroup {
    key: GroupKey,
    example: Avoidable,
    label_sets: Vec<u32>,
    sums: WasteSums,
    hours: Vec<WasteHour>,
}

impl PartialGroup {
    fn new(key: GroupKey, example: Avoidable) -> PartialGroup {
        PartialGroup { key, example, label_sets: Vec::new(), sums: WasteSums::default(), hours: Vec::new() }
    }

    /// Makes `part` the group's example if it is more recent, or as recent and larger. `label_sets` keeps those of all
    /// the parts that are as recent as the example.
    fn update_example(&mut self, part: &Avoidable, facts: &Facts) {
        match recency(part).cmp(&recency(&self.example)) {
            Ordering::Less => return,
            Ordering::Greater => {
                self.label_sets.clear();
                self.example = *part;
            }
            Ordering::Equal if calls_and_names(part, facts) > calls_and_names(&self.example, facts) => {
                self.example = *part
            }
            Ordering::Equal => {}
        }
        self.label_sets.push(part.label_set);
    }
}

/// A sort key: parts that a pattern judged itself rank above the rest, and then later ones above earlier.
fn recency(part: &Avoidable) -> (bool, Time) {
    let is_judged = part.evidence.calls > 0;
    (is_judged, part.span.start)
}

/// A sort key: the part's calls, and then names that break ties.
fn calls_and_names<'f>(part: &Avoidable, facts: &'f Facts) -> (u64, [&'f str; 4]) {
    let label_set = &facts.label_sets[part.label_set as usize];
    let values = [part.request, label_set[Dim::Error], label_set[Dim::Team], label_set[Dim::Region]];
    (part.calls, values.map(|value| facts.name(value)))
}

/// The groups that are worth listing, most avoidable calls first and the suspected last. Only the `selected` label sets
/// count, in the time that `period_of` gives for each account.
pub fn waste_groups(
    dataset: &Dataset,
    selected: &[bool],
    prices: &Prices,
    period_of: &dyn Fn(Tenant) -> Window,
) -> Result<Vec<WasteGroup>> {
    let facts = &dataset.facts;
    let is_wanted = |part: &&Avoidable| {
        let tenant = facts.label_sets[part.blamed_label_set as usize].tenant();
        let is_blamed_caller_selected = selected[part.blamed_label_set as usize];
        let are_calls_selected = selected[part.label_set as usize];
        is_blamed_caller_selected && are_calls_selected && period_of(tenant).contains(part.span.start)
    };
    let parts: Vec<&Avoidable> = dataset.waste.avoidable.iter().filter(is_wanted).collect();
    if parts.is_empty() {
        return Ok(Vec::new());
    }
    let partial_groups = add_up(&parts, facts, prices)?;
    let context = Context::new(dataset, selected, period_of, &partial_groups);
    let mut groups: Vec<WasteGroup> = partial_groups.into_iter().map(|it| context.finish(it)).collect();
    groups.retain(WasteGroup::is_worth_listing);
    groups.sort_by_cached_key(|WasteGroup { key, avoidable_calls, .. }| {
        let names = [key.tenant.account, key.caller, key.operation].map(|name| facts.name(name));
        (key.is_suspected, Reverse(*avoidable_calls), names, key.pattern)
    });
    Ok(groups)
}

/// Puts each part in its group. Each group gets its example, its sums, and its calls by hour and region.
fn add_up(parts: &[&Avoidable], facts: &Facts, prices: &Prices) -> Result<Vec<PartialGroup>> {
    // The group, the span and the region. polars groups by numbers, so the first two are numbered.
    const KEYS: usize = 3;
    let mut partial_groups = Vec::<PartialGroup>::new();
    let mut group_numbers = Numbering::default();
    let mut spans = Vec::<Window>::new();
    let mut span_numbers = Numbering::default();
    let price_index = prices.index(facts);
    let mut sums = Sums::new(KEYS);
    for &part in parts {
        let key = key_of(part, facts);
        let (group_number, is_new) = group_numbers.number(key, |number| partial_groups[number as usize].key == key);
        if is_new {
            partial_groups.push(PartialGroup::new(key, *part));
        }
        partial_groups[group_number as usize].update_example(part, facts);

        let (span_number, is_new) = span_numbers.number(part.span, |number| spans[number as usize] == part.span);
        if is_new {
            spans.push(part.span);
        }

        let region = facts.label_sets[part.blamed_label_set as usize][Dim::Region];
        let usd_a_call = prices.of_one_call(&price_index, part.label_set);
        sums.add([group_number, span_number, region], WasteSums::of(part, usd_a_call));
    }

    let by_hour = sums.into_frame()?.group(0..KEYS)?;
    for (row, of_hour) in by_hour.totals.iter().enumerate() {
        let [group_number, span_number, region] = [0, 1, 2].map(|column| by_hour.key(row, column));
        let partial_group = &mut partial_groups[group_number as usize];
        partial_group.sums += *of_hour;
        partial_group.hours.push(WasteHour {
            span: spans[span_number as usize],
            region,
            calls: of_hour.avoidable_own_calls,
        });
    }
    Ok(partial_groups)
}

/// One caller's calls of one operation in one account.
#[derive(PartialEq, Eq, Hash)]
struct StreamKey {
    tenant: Tenant,
    caller: Sym,
    operation: Sym,
}

impl StreamKey {
    fn of(group: &GroupKey) -> StreamKey {
        StreamKey { tenant: group.tenant, caller: group.caller, operation: group.operation }
    }
}

/// The totals that groups are compared with.
struct Context {
    /// All the selected calls, avoidable or not.
    stream_calls: Map<StreamKey, u64>,
    /// All the calls of each cluster.
    cluster_totals: Map<Tenant, Totals>,
    logged_hours: Map<Tenant, f64>,
}

impl Context {
    /// Adds up what the `groups` are compared with: all the calls of their streams, the totals of their clusters, and
    /// the hours that have data.
    fn new(
        dataset: &Dataset,
        selected: &[bool],
        period_of: &dyn Fn(Tenant) -> Window,
        groups: &[PartialGroup],
    ) -> Context {
        let facts = &dataset.facts;
        let periods: Map<Tenant, Window> = groups.iter().map(|it| (it.key.tenant, period_of(it.key.tenant))).collect();
        let earliest = periods.values().map(|period| period.start).min().unwrap_or_default();
        let mut stream_calls: Map<StreamKey, u64> = groups.iter().map(|group| (StreamKey::of(&group.key), 0)).collect();
        let mut cluster_totals: Map<Tenant, Totals> = Map::default();
        let kubernetes = facts.names.find(Provider::Kubernetes.name());
        // The test of `earliest` only spares older facts the look-ups below.
        for fact in facts.rows.iter().filter(|fact| fact.time >= earliest) {
            let label_set = facts.label_set(fact);
            let tenant = label_set.tenant();
            let is_in_period = periods.get(&tenant).is_some_and(|period| period.contains(fact.time));
            if !is_in_period {
                continue;
            }
            // Only in Kubernetes do durations add up to a server's time.
            if Some(label_set[Dim::Provider]) == kubernetes {
                *cluster_totals.entry(tenant).or_default() += Totals::of(fact, label_set.outcome());
            }
            let stream = StreamKey { tenant, caller: label_set[Dim::Caller], operation: label_set[Dim::Operation] };
            if selected[fact.label_set as usize]
                && let Some(sum) = stream_calls.get_mut(&stream)
            {
                *sum += fact.calls;
            }
        }
        let mut logged_hours = Map::default();
        for (tenant, period) in periods {
            logged_hours.insert(tenant, dataset.waste.logged_hours(tenant.provider, period));
        }
        Context { stream_calls, cluster_totals, logged_hours }
    }

    /// Completes a group with the totals that it is compared with.
    fn finish(&self, group: PartialGroup) -> WasteGroup {
        let PartialGroup { key, example, label_sets, sums, mut hours } = group;
        hours.sort_unstable_by_key(|hour| (hour.span, hour.calls));
        let distinct_spans: Set<Window> = hours.iter().map(|hour| hour.span).collect();
        let logged_hours = self.logged_hours[&key.tenant];
        // On-behalf calls are logged in other streams. They count as avoidable here, so the total must have them too.
        let calls = self.stream_calls[&StreamKey::of(&key)] + sums.total_on_behalf_calls;
        WasteGroup {
            key,
            logged_hours,
            calls,
            avoidable_calls: sums.avoidable_own_calls + sums.avoidable_on_behalf_calls,
            on_behalf_calls: sums.avoidable_on_behalf_calls,
            micros: sums.micros,
            server_micros: self.cluster_totals.get(&key.tenant).map_or(0, |totals| totals.micros),
            usd_per_month: ratio(sums.nanodollars as f64 / NANODOLLARS_IN_A_DOLLAR, logged_hours) * HOURS_IN_A_MONTH,
            per_member: sums.per_member(distinct_spans.len()),
            hours,
            example,
            label_sets,
        }
    }
}
