//! "Nothing looks wrong" must be earned. This finds what, short of a finding, stands against it in the calls shown.

use crate::detect::series::stats::quantile;
use crate::detect::series::tuning::{FINEST, LEAST_PAST, PAST, SCALES_HELD};
use crate::detect::series::{Span, overlap, runs};
use crate::detect::{Cell, FAILING_FACTOR, LEAST_FAILING_SHARE, SEVERAL, Thresholds, Traffic, newly_throttled};
use crate::model::evidence::Excuse;
use crate::model::report::{Caller, Doubt};
use crate::model::{DAY, Dim, Finding, HOUR, Map, Outcome, Profile, Set, Sym};

/// Nobody would call a row at this many times its usual level unremarkable.
const FAR_ABOVE: f64 = 100.0;
/// A region's silence is no chance if even a quiet hour of its last day would have put this many calls in it.
const CALLS_MISSED: f64 = 20.0;
const QUIET_HOUR: f64 = 0.1;

pub fn doubts(
    traffic: &Traffic,
    cells: &[&Cell],
    callers: &[Caller],
    findings: &[&Finding],
    thresholds: &Thresholds,
) -> Vec<Doubt> {
    let judged: Set<Sym> = traffic.not_own().map(|cells| cells[0].caller).collect();
    let names: Set<&str> = judged.iter().map(|caller| traffic.facts.shown(*caller)).collect();
    let is_judged = |it: &Caller| names.contains(it.fleet.as_deref().unwrap_or(&it.caller));
    let cells = &Vec::from_iter(cells.iter().copied().filter(|cell| judged.contains(&cell.caller)));
    let large = callers.iter().filter(|it| it.totals.calls as f64 >= thresholds.min_calls && is_judged(it));
    let far_above = large.filter_map(|it| {
        it.vs_usual
            .filter(|times| *times >= FAR_ABOVE)
            .map(|times| Doubt::FarAboveUsual { caller: it.caller.clone(), times })
    });
    let too_early = findings.iter().filter(|it| it.excuse == Some(Excuse::TooEarly));
    let too_early = too_early.map(|finding| Doubt::TooEarly { finding: finding.id.clone() });
    // A row's usual level includes earlier relapses, and a finding's does not.
    let habits =
        findings.iter().filter(|it| matches!(it.excuse, Some(Excuse::Habit { .. })) && it.ongoing == Some(true));
    let relapses = habits.filter_map(|it| {
        let times = it.per_hour / it.expected_per_hour.filter(|usual| *usual > 0.0)?;
        (times >= FAR_ABOVE).then_some(Doubt::FarAboveUsual { caller: it.who()?.to_owned(), times })
    });
    let near_limit =
        findings.iter().filter(|it| !it.is_muted() && it.bucket.as_ref().is_some_and(|it| !it.seems_raised()));
    far_above
        .chain(relapses)
        .take(1)
        .chain(new_throttling(traffic, cells, thresholds))
        .chain(new_failures(traffic, cells, thresholds))
        .chain(silent_region(traffic, findings))
        .chain(near_limit.map(|finding| Doubt::NearLimit { finding: finding.id.clone() }).take(1))
        .chain(too_early.take(1))
        .collect()
}

/// Throttling over the window, or in its last minutes, of operations that were not throttled so before.
fn new_throttling(traffic: &Traffic, cells: &[&Cell], thresholds: &Thresholds) -> Option<Doubt> {
    let (timeline, window) = (&traffic.timeline, &traffic.window);
    let lately = overlap(&timeline.before(window.end, SCALES_HELD * FINEST), window);
    let throttled = || cells.iter().copied().filter(|cell| !traffic.is_served(cell));
    throttled().next()?;
    let judge = |span: &Span| {
        let operations: Set<_> = throttled().filter(|it| span.contains(&it.at)).map(|it| it.operation).collect();
        let attempts: Vec<&Cell> = cells.iter().copied().filter(|cell| operations.contains(&cell.operation)).collect();
        let before = overlap(&timeline.before(span.start, PAST), &(traffic.errors_known_from..span.start));
        let counts = before.len() >= LEAST_PAST && Traffic::calls(throttled(), span) >= thresholds.min_failures;
        counts.then(|| newly_throttled(traffic, &attempts, span, &before))?.map(|share| Doubt::NewThrottling { share })
    };
    judge(&lately).or_else(|| judge(window))
}

/// Failures of a service in the window's last minutes or hour, which may be too few in each caller for a finding.
fn new_failures(traffic: &Traffic, cells: &[&Cell], thresholds: &Thresholds) -> Option<Doubt> {
    let (timeline, window) = (&traffic.timeline, &traffic.window);
    let fails = |profile: &Profile| profile.outcome() == Outcome::Failed;
    let judge = |length: i64| {
        let span = overlap(&timeline.before(window.end, length), window);
        let before = overlap(&timeline.before(span.start, PAST), &(traffic.errors_known_from..span.start));
        let failures = || cells.iter().copied().filter(|it| span.contains(&it.at) && fails(traffic.profile(it)));
        let mut services = traffic.split(failures(), &span, Dim::Service);
        services.retain(|(_, calls)| *calls >= thresholds.min_failures && before.len() >= LEAST_PAST);
        services.into_iter().find_map(|(service, _)| {
            let is_of_it = |cell: &&Cell| traffic.profile(cell)[Dim::Service] == service;
            let attempts: Vec<&Cell> = cells.iter().copied().filter(is_of_it).collect();
            let [share, usual] = [&span, &before].map(|span| traffic.share(&attempts, span, fails));
            let callers: Set<_> = failures().filter(is_of_it).map(|it| it.caller).collect();
            let (share, least) = (share?, LEAST_FAILING_SHARE.max(FAILING_FACTOR * usual?));
            (share >= least && callers.len() >= SEVERAL)
                .then(|| Doubt::NewFailures { service: traffic.facts.show(service), share })
        })
    };
    judge(SCALES_HELD * FINEST).or_else(|| judge(HOUR))
}

/// A region whose callers all stopped in the window, for twice as long as they paused in the day before. One caller alone
/// may have been retired or moved, unless the silence is what ends a finding.
fn silent_region(traffic: &Traffic, findings: &[&Finding]) -> Option<Doubt> {
    let (timeline, region_of) = (&traffic.timeline, |cell: &Cell| traffic.profile(cell)[Dim::Region]);
    let mut ends: Map<Sym, usize> = Map::default();
    for cell in &traffic.cells {
        let end = ends.entry(region_of(cell)).or_default();
        *end = (cell.at + 1).max(*end);
    }
    // Calls with no region may be of any.
    let known_from = traffic.window.start.max(ends.get(&0).copied().unwrap_or(0)) + 1;
    ends.retain(|_, end| (known_from..timeline.settled).contains(end));
    traffic.facts.ranked(ends).into_iter().find_map(|(region, end)| {
        let (silence, day, hour) = (end..timeline.settled, timeline.before(end, DAY), timeline.before(end, HOUR));
        let cells = || traffic.cells.iter().filter(|cell| region_of(cell) == region);
        let (series, callers) = (traffic.series(cells()), traffic.split(cells(), &hour, Dim::Caller).len());
        let pauses = runs(day.clone(), |at| series.rate_at(at) == 0.0);
        let is_unusual = pauses.iter().all(|pause| 2 * timeline.length(pause) < timeline.length(&silence));
        let missed = quantile(series.rates_by(HOUR, &day), QUIET_HOUR) * timeline.hours(&silence);
        let is_long = timeline.length(&silence) >= SCALES_HELD * FINEST;
        let is_there = |it: &&Finding| it.region.as_deref() == Some(traffic.facts.shown(region));
        let since = timeline.stretches[end - 1].end;
        let ends_finding =
            findings.iter().any(|it| is_there(it) && it.kind.is_excess() && it.ended >= Some(since - FINEST));
        ((callers > 1 || ends_finding) && is_long && is_unusual && missed >= CALLS_MISSED)
            .then(|| Doubt::SilentRegion { region: traffic.facts.show(region), since })
    })
}
