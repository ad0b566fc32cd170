//! The callers that changed most from one period to the next.

use crate::detect::Thresholds;
use crate::model::findings::Mover;
use crate::model::{DAY, Dim, Map, Sym, Window};
use crate::series::Span;
use crate::traffic::{DataPoint, Traffic};

/// A smaller change, as a share of the rate before, is a caller's ordinary variation.
const LEAST_CHANGE_SHARE: f64 = 0.25;

#[derive(Clone, Copy, Default)]
struct Volume {
    calls: f64,
    per_hour: f64,
}

impl Volume {
    fn of(traffic: &Traffic, points: &[&DataPoint], span: &Span) -> Volume {
        let calls = Traffic::calls(points.iter().copied(), span);
        Volume { calls, per_hour: calls / traffic.timeline.hours(span) }
    }

    fn plus(self, more: Volume) -> Volume {
        Volume { calls: self.calls + more.calls, per_hour: self.per_hour + more.per_hour }
    }
}

/// Some calls before the window and in it.
#[derive(Clone, Copy, Default)]
struct Periods {
    before: Volume,
    now: Volume,
}

impl Periods {
    fn of_all(streams: &[Stream]) -> Periods {
        let mut all = Periods::default();
        for Stream { periods, .. } in streams {
            all.before = all.before.plus(periods.before);
            all.now = all.now.plus(periods.now);
        }
        all
    }

    fn gain(&self) -> f64 {
        self.now.per_hour - self.before.per_hour
    }
}

/// One caller's calls of one operation in one account.
struct Stream<'a> {
    traffic: &'a Traffic<'a>,
    points: Vec<&'a DataPoint>,
    periods: Periods,
}

/// The period of the same length just before the window, unless too little of it is logged to stand for a day.
fn period_before(traffic: &Traffic, window: Window) -> Option<Span> {
    let timeline = &traffic.timeline;
    let before = timeline.during(Window::new(window.start - window.length(), window.start));
    let is_enough = timeline.length(&before) >= timeline.length(&traffic.window).min(DAY);
    (is_enough && !traffic.window.is_empty()).then_some(before)
}

/// The callers whose rate changed notably from the period before the window, largest change first. `None` if no account
/// has enough data from that period. Rates are over logged time.
pub fn movers(accounts: &[Traffic], window: Window, selected: &[bool], thresholds: &Thresholds) -> Option<Vec<Mover>> {
    let account_with_past = accounts.iter().find(|traffic| period_before(traffic, window).is_some())?;
    let by_caller = streams_by_caller(accounts, window, selected);
    let mut changes = Vec::new();
    for (caller, streams) in &by_caller {
        let periods = Periods::of_all(streams);
        let change = periods.gain().abs();
        let is_beyond_variation = change >= LEAST_CHANGE_SHARE * periods.before.per_hour;
        let is_many_calls = change * window.hours() >= thresholds.min_calls;
        if is_beyond_variation && is_many_calls {
            changes.push((*caller, change));
        }
    }
    let largest_first = account_with_past.facts.ranked(changes);
    Some(largest_first.into_iter().filter_map(|(caller, _)| mover(caller, &by_caller[&caller])).collect())
}

/// The streams of the accounts that have a period before the window, each with only its `selected` label sets.
fn streams_by_caller<'a>(accounts: &'a [Traffic], window: Window, selected: &[bool]) -> Map<Sym, Vec<Stream<'a>>> {
    let mut by_caller: Map<Sym, Vec<Stream>> = Map::default();
    for traffic in accounts {
        let Some(before) = period_before(traffic, window) else { continue };
        for all_points in traffic.callers().flat_map(Traffic::streams) {
            let points: Vec<&DataPoint> =
                all_points.iter().filter(|point| selected[point.label_set as usize]).collect();
            let periods = Periods {
                before: Volume::of(traffic, &points, &before),
                now: Volume::of(traffic, &points, &traffic.window),
            };
            by_caller.entry(all_points[0].caller).or_default().push(Stream { traffic, points, periods });
        }
    }
    by_caller
}

/// A caller's change over all its streams. It names the account and operation that moved furthest the same way.
fn mover(caller: Sym, streams: &[Stream]) -> Option<Mover> {
    let periods = Periods::of_all(streams);
    let direction = periods.gain().signum();
    let movement = |stream: &Stream| stream.periods.gain() * direction;
    let Stream { traffic, points, .. } = streams.iter().max_by(|a, b| movement(a).total_cmp(&movement(b)))?;
    let facts = traffic.facts;
    Some(Mover {
        caller: facts.show(caller),
        account: facts.show(traffic.account),
        account_name: facts.directory.name(facts.shown(traffic.account)),
        team: facts.show_if_known(traffic.top_value(points.iter().copied(), &traffic.timeline.all(), Dim::Team)),
        operation: facts.show(points.first()?.operation),
        before_calls: periods.before.calls as u64,
        calls: periods.now.calls as u64,
        before_per_hour: periods.before.per_hour,
        per_hour: periods.now.per_hour,
    })
}
