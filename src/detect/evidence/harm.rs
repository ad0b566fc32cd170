//! Throttling, and whose attempts rose first and most in that bucket when it began.

use super::growth;
use crate::detect::candidate::{Candidate, Case, is_throttled};
use crate::detect::excuses::{self, Excuser, Suspect};
use crate::detect::series::tuning::{FINEST, LEAST_PAST, SCALES_HELD, WARM};
use crate::detect::series::{Baseline, Episode, Span, overlap};
use crate::detect::slice::narrow;
use crate::detect::traffic::ServiceRegion;
use crate::detect::victims::{LEAST_PRESSURE, newly_throttled, presses_on, victims};
use crate::detect::{Cell, Slice, Traffic};
use crate::model::evidence::Basis;
use crate::model::{Dim, Kind};

/// Throttling with no past to be set against counts from this share of attempts.
const HEAVY_THROTTLING: f64 = 0.25;

const EXCUSES: [Excuser; 4] = [excuses::routine, excuses::old_news, excuses::fleeting, excuses::few_failures];

pub fn candidates(case: &Case) -> Vec<Candidate> {
    let (traffic, hurdle, mut found) = (case.traffic, case.thresholds.trouble_hurdle(), Vec::new());
    for (bucket, (cells, _)) in &traffic.throttled_buckets {
        let throttled: Vec<&Cell> = cells.iter().filter(|cell| !traffic.is_served(cell)).collect();
        let series = traffic.series(throttled.iter().copied());
        let mut episodes = series.episodes_above(hurdle.floor, 0.0);
        episodes.retain(|it| it.span.start < traffic.errors_known_from + LEAST_PAST);
        episodes.extend(series.episodes(traffic.errors_known_from, hurdle));
        let judge = |episode: &Episode| {
            let (unexplained, contested) = throttling(case, *bucket, cells, episode)?;
            let suspect = Suspect { case, cells: &throttled, series: &series, candidate: &unexplained };
            let mut unexplained = suspect.tried(&EXCUSES);
            // Whoever rose on the throttled operations themselves comes before one that only shares their service.
            let [on_them, beside] = [&contested[..], cells].map(|cells| risers(case, cells, episode));
            let Some(culprit) = on_them.iter().chain(&beside).find(|it| it.is_to_blame) else {
                let most = on_them.first().map(|it| (traffic.facts.show(it.cells[0].caller), it.served_rise));
                unexplained.figures.grew_most = most.filter(|(_, rise)| *rise >= case.thresholds.min_per_hour);
                return Some(unexplained);
            };
            Some(blame(&suspect, culprit))
        };
        found.extend(case.pick(&episodes, case.thresholds.min_failures, judge));
    }
    found
}

/// The throttling itself, if it is a real part of the attempts at the operations concerned. Gives those attempts too.
fn throttling(case: &Case, bucket: ServiceRegion, cells: &[Cell], episode: &Episode) -> Option<(Candidate, Vec<Cell>)> {
    let (traffic, Episode { span, baseline, .. }) = (case.traffic, episode);
    let throttled = || cells.iter().filter(|cell| !traffic.is_served(cell));
    let operations: Vec<_> = traffic.split(throttled(), span, Dim::Operation).into_iter().map(|(it, _)| it).collect();
    let contested: Vec<&Cell> = cells.iter().filter(|cell| operations.contains(&cell.operation)).collect();
    // A hog that is served in full would dilute everyone's share, so each caller's is taken apart.
    let counts = match baseline.past.is_empty() {
        true => traffic.share(&contested, span, is_throttled) >= Some(HEAVY_THROTTLING),
        false => newly_throttled(traffic, &contested, span, &baseline.past).is_some(),
    };
    let pins = [Dim::Service, Dim::Region].into_iter().zip(bucket).collect();
    let slice =
        Slice { pins, operations, profiles: Some(throttled().map(|cell| cell.profile).collect()), is_release: false };
    counts.then(|| {
        (case.candidate(Kind::Throttling, Basis::Harm, slice, episode), contested.into_iter().copied().collect())
    })
}

struct Riser<'c> {
    cells: Vec<&'c Cell>,
    baseline: Baseline,
    /// In calls an hour, as the throttling began.
    served_rise: f64,
    is_to_blame: bool,
}

/// Largest rise first. A victim's attempts rise too, through retries, but the calls that it is served do not.
fn risers<'c>(case: &Case, cells: &'c [Cell], Episode { span, baseline, .. }: &Episode) -> Vec<Riser<'c>> {
    let (traffic, timeline) = (case.traffic, &case.traffic.timeline);
    // The first stretch may hold only a moment of it.
    let opening: Span = overlap(span, &(span.start..timeline.after(span.start + 1, FINEST).end));
    let all_served = traffic.series(traffic.served(cells)).rate(&opening);
    let riser = |cells: &'c [Cell]| {
        let (attempts, served) = (traffic.series(cells), traffic.series(traffic.served(cells)));
        let baseline = Baseline::fit(&served, baseline.past.clone())?;
        let usual = served.expected(&baseline, &opening) / timeline.hours(&opening);
        let rose_first = attempts.rate_at(span.start) > baseline.busy;
        let far = WARM * case.thresholds.hurdle().line(baseline.busy);
        let rose_far = attempts.rate(&opening) >= far;
        // Throttling that goes on for longer without it than it did with it has another cause.
        let fell_back = span.clone().rfind(|at| attempts.rate_at(*at) >= far).map_or(span.start, |at| at + 1);
        let since = timeline.settled_length(&(fell_back..span.end));
        let stayed = since <= timeline.length(&(span.start..fell_back)).max(SCALES_HELD * FINEST);
        let served_rise = served.rate(&opening) - usual;
        let is_to_blame = rose_first && rose_far && stayed && served_rise >= LEAST_PRESSURE * all_served;
        Some(Riser { cells: cells.iter().collect(), baseline, served_rise, is_to_blame })
    };
    let mut risers: Vec<Riser> = cells.chunk_by(|a, b| a.caller == b.caller).filter_map(riser).collect();
    risers.retain(|it| traffic.name(it.cells[0], Dim::Caller) != crate::caller::HIDDEN);
    risers.sort_by(|a, b| b.served_rise.total_cmp(&a.served_rise));
    risers
}

fn blame(throttling: &Suspect, Riser { cells, baseline, .. }: &Riser) -> Candidate {
    let (case, traffic, Episode { span, .. }) =
        (throttling.case, throttling.case.traffic, &throttling.candidate.episode);
    let series = traffic.series(cells.iter().copied());
    let slice = narrow(traffic, cells, span);
    // Its logs may be later than its victims', and the minutes that they lack must not thin its rate.
    let last = slice.cells(traffic).iter().map(|cell| cell.at).filter(|at| span.contains(at)).max();
    let span = &(span.start..last.map_or(span.end, |last| last + 1));
    let episode = Episode {
        span: span.clone(),
        calls: series.calls(span),
        expected: series.expected(baseline, span),
        level: series.rate(span),
        baseline: baseline.clone(),
        ..throttling.candidate.episode.clone()
    };
    let candidate = case.candidate(Kind::Runaway, Basis::Harm, slice, &episode);
    let served = traffic.served(cells.iter().copied());
    let culprit = Suspect { case, cells: &served, series: &series, candidate: &candidate };
    let mut fleet = culprit.tried(&[excuses::scale_out]);
    growth::blame_the_fleet(&mut fleet);
    let hurts = !victims(traffic, &[&candidate], span).is_empty();
    let is_momentary = traffic.timeline.length(span) < FINEST;
    let excuse = match (hurts && !is_momentary, fleet.kind) {
        (true, _) => throttling.tried(&[excuses::routine, excuses::old_news, excuses::few_failures]).excuse,
        (false, Kind::Fleet) => throttling.tried(&EXCUSES).excuse,
        (false, _) => throttling.tried(&EXCUSES).excuse.or_else(|| culprit.tried(&growth::EXCUSES).excuse),
    };
    Candidate { excuse, ..fleet }
}

/// Whether `culprit` accounts for this throttling, in which nobody was seen to rise.
pub fn explains(traffic: &Traffic, culprit: &Candidate, throttling: &Candidate) -> bool {
    let bucket = [Dim::Service, Dim::Region].map(|dim| throttling.slice.pin(dim).unwrap_or(0));
    let came_first = culprit.span().start <= throttling.span().start + 1 && culprit.time.overlaps(throttling.time);
    culprit.is_loud()
        && culprit.kind.is_excess()
        && came_first
        && presses_on(traffic, bucket, &[culprit], throttling.span())
}
