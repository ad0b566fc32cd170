//! Adds up avoidable calls by their fix: one caller, operation and pattern in one account.
//!
//! A "part" is an [`Avoidable`]. Its `label_set` made the calls, and its `blamed_label_set` is to blame for them. The
//! two differ only for "on-behalf" calls, which AWS made because of the blamed caller's own calls. A part's "span" is
//! the time that it covers, usually an hour. A part is only "suspected" if its input has no request details.
//!
//! A pattern's "figure" is the number that its advice quotes: calls in a minute, pages in a listing, or seconds for a
//! listing, depending on the pattern.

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
/// A pattern's figure is a float, so it is summed in thousandths.
const THOUSANDTHS_IN_ONE: f64 = 1e3;

#[derive(Clone, Copy, Default)]
struct WasteSums {
    avoidable_own_calls: u64,
    avoidable_on_behalf_calls: u64,
    /// Avoidable or not.
    total_on_behalf_calls: u64,
    micros: u64,
    nanodollars: u64,
    /// The calls that a pattern judged directly, avoidable or not. Those that inherit a verdict are not among them.
    judged_calls: u64,
    different_requests: u64,
    /// The time over which each different request was counted, added up: 3 requests in one hour give 3 × 3,600.
    requests_times_seconds: u64,
    /// The members in each span, added up: 5 members in each of 2 hours give 10.
    members_summed_over_spans: u64,
    /// Each part's figure times its judged calls, added up, in thousandths. It gives a mean that is weighted by calls.
    figure_times_calls: u64,
}

impl Summable for WasteSums {
    const COLUMNS: usize = 10;

    #[rustfmt::skip]
    fn numbers(self) -> impl IntoIterator<Item = u64> {
        [self.avoidable_own_calls, self.avoidable_on_behalf_calls, self.total_on_behalf_calls, self.micros,
            self.nanodollars, self.judged_calls, self.different_requests, self.requests_times_seconds,
            self.members_summed_over_spans, self.figure_times_calls]
    }

    #[rustfmt::skip]
    fn from_numbers(mut next: impl FnMut() -> u64) -> WasteSums {
        WasteSums {
            avoidable_own_calls: next(), avoidable_on_behalf_calls: next(), total_on_behalf_calls: next(),
            micros: next(), nanodollars: next(), judged_calls: next(), different_requests: next(),
            requests_times_seconds: next(), members_summed_over_spans: next(), figure_times_calls: next(),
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
        let Avoidable { calls: avoidable_calls, row_calls: all_calls, evidence, .. } = *part;
        let judged_calls = evidence.calls;
        // Otherwise AWS made the calls on the blamed caller's behalf.
        let is_own = part.blamed_label_set == part.label_set;
        let figure_times_calls = f64::from(evidence.figure_to_quote) * judged_calls as f64;
        WasteSums {
            avoidable_own_calls: if is_own { avoidable_calls } else { 0 },
            avoidable_on_behalf_calls: if is_own { 0 } else { avoidable_calls },
            total_on_behalf_calls: if is_own { 0 } else { all_calls },
            micros: part.micros,
            nanodollars: (usd_a_call * avoidable_calls as f64 * NANODOLLARS_IN_A_DOLLAR).round() as u64,
            judged_calls,
            different_requests: evidence.different_requests.into(),
            requests_times_seconds: u64::from(evidence.different_requests) * counting_period_seconds(part),
            members_summed_over_spans: evidence.members.into(),
            figure_times_calls: (figure_times_calls * THOUSANDTHS_IN_ONE) as u64,
        }
    }

    /// What one member does, on average. `span_count` is the number of different spans that these sums cover.
    fn per_member(&self, span_count: usize) -> MemberAverages {
        let judged_calls = self.judged_calls as f64;
        let members_summed_over_spans = self.members_summed_over_spans as f64;
        // With 120 calls of 2 different requests in an hour, each request is made 120 / (2 × 3,600) times a second.
        let times_a_second = ratio(judged_calls, self.requests_times_seconds as f64);
        MemberAverages {
            members: ratio(members_summed_over_spans, span_count as f64),
            distinct_requests: ratio(self.different_requests as f64, members_summed_over_spans),
            times_an_hour: times_a_second * SECONDS_IN_AN_HOUR,
            // The mean of the parts' figures, such as pages in a listing, weighted by their calls.
            figure_to_quote: ratio(self.figure_times_calls as f64 / THOUSANDTHS_IN_ONE, judged_calls),
        }
    }
}

/// The length of the period in which a part's distinct requests were counted.
fn counting_period_seconds(part: &Avoidable) -> u64 {
    let period = if part.is_suspected {
        // With no request details, all the calls of the span are taken to repeat a single request.
        part.span.length()
    } else {
        // Distinct requests are counted hour by hour, even in a longer span.
        part.span.length().min(HOUR)
    };
    (period / SECOND) as u64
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

/// Puts each part in its group. Each group gets its example, its sums, and its calls by span and region.
fn add_up(parts: &[&Avoidable], facts: &Facts, prices: &Prices) -> Result<Vec<PartialGroup>> {
    let price_index = prices.index(facts);
    let mut numbered = NumberedGroups::default();
    let mut span_sums = SpanSums::new();
    for &part in parts {
        let group_number = numbered.add_part(part, facts);
        let region = facts.label_sets[part.blamed_label_set as usize][Dim::Region];
        let usd_a_call = prices.of_one_call(&price_index, part.label_set);
        span_sums.add(group_number, part.span, region, WasteSums::of(part, usd_a_call));
    }
    span_sums.total_into(&mut numbered.groups)?;
    Ok(numbered.groups)
}

/// The groups found so far. A group's number is its index.
#[derive(Default)]
struct NumberedGroups {
    groups: Vec<PartialGroup>,
    numbering: Numbering,
}

impl NumberedGroups {
    /// Finds or starts the group of `part`, and updates that group's example. Gives the group's number.
    fn add_part(&mut self, part: &Avoidable, facts: &Facts) -> u32 {
        let key = key_of(part, facts);
        let has_key = |number: u32| self.groups[number as usize].key == key;
        let (number, is_new) = self.numbering.number(key, has_key);
        if is_new {
            self.groups.push(PartialGroup::new(key, *part));
        }
        self.groups[number as usize].update_example(part, facts);
        number
    }
}

/// Sums by group, span and region. polars groups by numbers, so a span's key is its index in `spans`.
struct SpanSums {
    sums: Sums<WasteSums>,
    spans: Vec<Window>,
    span_numbering: Numbering,
}

impl SpanSums {
    const GROUP_COLUMN: usize = 0;
    const SPAN_COLUMN: usize = 1;
    const REGION_COLUMN: usize = 2;
    const KEY_COUNT: usize = 3;

    fn new() -> SpanSums {
        SpanSums { sums: Sums::new(Self::KEY_COUNT), spans: Vec::new(), span_numbering: Numbering::default() }
    }

    fn add(&mut self, group_number: u32, span: Window, region: Sym, amounts: WasteSums) {
        let is_this_span = |number: u32| self.spans[number as usize] == span;
        let (span_number, is_new) = self.span_numbering.number(span, is_this_span);
        if is_new {
            self.spans.push(span);
        }
        self.sums.add([group_number, span_number, region], amounts);
    }

    /// Gives each of `groups` its sums, and its own avoidable calls in each span and region.
    fn total_into(self, groups: &mut [PartialGroup]) -> Result<()> {
        let summed = self.sums.into_frame()?.group(0..Self::KEY_COUNT)?;
        for (row, sums) in summed.totals.iter().enumerate() {
            let group = &mut groups[summed.key(row, Self::GROUP_COLUMN) as usize];
            let span = self.spans[summed.key(row, Self::SPAN_COLUMN) as usize];
            let region = summed.key(row, Self::REGION_COLUMN);
            group.sums += *sums;
            group.hours.push(WasteHour { span, region, calls: sums.avoidable_own_calls });
        }
        Ok(())
    }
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
