//! Reasons to think that something unusual is no bug. Each needs evidence of its own, and only ever lowers a finding.

use super::candidate::{Candidate, Case};
use super::series::stats::median;
use super::series::tuning::{FINEST, LONG, TOWERS, WARM};
use super::series::{Baseline, Episode, Series};
use super::slice::{excess_by, week_before};
use super::{Cell, Traffic};
use crate::caller::people;
use crate::model::evidence::Excuse;
use crate::model::{DAY, Dim, HOUR, Kind, Sym};

/// One earlier run may have been an incident too.
const RUNS_IN_A_HABIT: usize = 2;
/// A person's run is over within a working day.
const LONGEST_RUN_BY_HAND: i64 = 8 * HOUR;
/// This many times the members is a scale-out, while none is this many times as busy.
pub const MORE_MEMBERS: f64 = 1.5;
const BUSIER_MEMBERS: f64 = 2.0;
/// A loop keeps to few operations: its main one is this share of what it does, or grows this much more than the rest.
const FOCUS: f64 = 1.0 / 3.0;
/// A day is busy when the median of this many of the largest callers, and of at least three, is this far above busy.
const CALLERS_POLLED: usize = 30;
pub const SEVERAL: usize = 3;
const BUSY_DAY: f64 = 1.5;
/// A shorter past may be all night or all weekend.
const CYCLE_SEEN: i64 = 3 * DAY;
/// A level that has lasted this many times as long as the data before it is most of what is known of its caller.
const OUTLASTS: i64 = 2;

/// A candidate, with the cells and series that its episode is in.
pub struct Suspect<'a> {
    pub case: &'a Case<'a>,
    pub cells: &'a [&'a Cell],
    pub series: &'a Series,
    pub candidate: &'a Candidate,
}

pub type Excuser = fn(&Suspect) -> Option<Excuse>;

impl Suspect<'_> {
    fn episode(&self) -> &Episode {
        &self.candidate.episode
    }

    fn length(&self) -> i64 {
        self.case.traffic.timeline.length(self.candidate.span())
    }

    fn whole_caller(&self) -> &[Cell] {
        self.case.traffic.of_caller(self.cells[0].caller)
    }

    /// Whether the episode is a better guide to normal than its past, which is empty or may be only a lull.
    fn is_most_of_what_is_known(&self) -> bool {
        let Episode { baseline, span, .. } = self.episode();
        baseline.busy == 0.0 || self.case.traffic.timeline.length(&(0..span.start)) * OUTLASTS < self.length()
    }

    /// The candidate, with the first of `excusers` that applies.
    pub fn tried(&self, excusers: &[Excuser]) -> Candidate {
        Candidate { excuse: excusers.iter().find_map(|excuser| excuser(self)), ..self.candidate.clone() }
    }
}

pub fn routine(suspect: &Suspect) -> Option<Excuse> {
    let Suspect { series, .. } = suspect;
    let every_days = [1, 7].into_iter().find(|days| series.recurs_every(days * DAY, suspect.episode()));
    every_days.map(|every_days| Excuse::Schedule { every_days }).or_else(|| {
        let earlier_runs = series.precedents(suspect.episode());
        (earlier_runs >= RUNS_IN_A_HABIT).then_some(Excuse::Habit { earlier_runs })
    })
}

/// It has no plateau.
pub fn fleeting(suspect: &Suspect) -> Option<Excuse> {
    (suspect.episode().held == 0).then_some(if suspect.episode().ongoing { Excuse::TooEarly } else { Excuse::Burst })
}

/// Successful calls that have stopped are news only if they went on for long.
pub fn burst(suspect: &Suspect) -> Option<Excuse> {
    fleeting(suspect).or((!suspect.episode().ongoing && suspect.episode().held < LONG).then_some(Excuse::Burst))
}

pub fn person(suspect: &Suspect) -> Option<Excuse> {
    let traffic = suspect.case.traffic;
    let by_people =
        traffic.share(suspect.cells, suspect.candidate.span(), |it| people::is_signed_in(traffic.facts, it));
    (suspect.length() <= LONGEST_RUN_BY_HAND && by_people > Some(0.5)).then_some(Excuse::Person)
}

pub fn old_news(suspect: &Suspect) -> Option<Excuse> {
    let (settle, Candidate { kind, time, .. }) = (suspect.case.thresholds.settle.0, suspect.candidate);
    let settles_after = match kind {
        Kind::Errors | Kind::Throttling => 2 * settle,
        Kind::Silence => settle / 2,
        _ if suspect.is_most_of_what_is_known() => settle / 2,
        _ => settle,
    };
    (time.length() > settles_after).then_some(Excuse::OldNews { hours: time.hours() })
}

/// More members explain the growth, and each does what it did.
pub fn scale_out(suspect: &Suspect) -> Option<Excuse> {
    let (traffic, span) = (suspect.case.traffic, suspect.candidate.span());
    let spans = [week_before(&traffic.timeline, span), span.clone()];
    let [then, now] = spans.each_ref().map(|span| traffic.workforce(suspect.cells, span));
    // A loop that opens a session for each call looks like more members, but leaves the other operations as they were.
    let rest: Vec<&Cell> = suspect
        .whole_caller()
        .iter()
        .filter(|cell| !suspect.candidate.slice.operations.contains(&cell.operation))
        .collect();
    let [rest_then, rest_now] =
        spans.each_ref().map(|span| traffic.workforce(&rest, span)).map(|it| it.members * it.each);
    let rest_kept_up = rest_now * then.members * then.each >= FOCUS * rest_then * now.members * now.each;
    (now.members >= MORE_MEMBERS * then.members && now.each < BUSIER_MEMBERS * then.each && rest_kept_up)
        .then_some(Excuse::ScaleOut { members_before: then.members, members: now.members })
}

/// The account's typical caller grew too. After a short past, that is also how the start of a log looks.
pub fn busy_day(suspect: &Suspect) -> Option<Excuse> {
    let (traffic, Episode { span, baseline, level, .. }) = (suspect.case.traffic, suspect.episode());
    let callers = traffic.busiest_callers.get_or_init(|| {
        let busiest =
            traffic.split(&traffic.cells, &traffic.timeline.all(), Dim::Caller).into_iter().take(CALLERS_POLLED);
        busiest.map(|(caller, _)| (caller, traffic.series(traffic.served(traffic.of_caller(caller))))).collect()
    });
    let at_work = callers
        .iter()
        .filter(|(caller, it)| *caller != suspect.cells[0].caller && median(it.rates_by(FINEST, span)) > 0.0);
    let growth =
        |(_, series): &(Sym, Series)| Some(series.rate(span) / Baseline::fit(series, baseline.past.clone())?.busy);
    let growths: Vec<f64> = at_work.filter_map(growth).collect();
    let (times, factor) = (median(growths.iter().copied()), suspect.case.thresholds.growth_factor);
    let explained = if traffic.timeline.length(&baseline.past) < DAY { times } else { times.min(factor) };
    let applies = growths.len() >= SEVERAL && times >= BUSY_DAY && level / baseline.busy <= factor * explained;
    (applies && !suspect.candidate.slice.is_release)
        .then_some(Excuse::BusyDay { times: times.is_finite().then_some(times) })
}

/// It rose as slowly as a morning does, or the past is one night and it rose no more than a day does, or fell again.
pub fn short_history(suspect: &Suspect) -> Option<Excuse> {
    let (timeline, episode) = (&suspect.case.traffic.timeline, suspect.episode());
    let past = timeline.length(&episode.baseline.past);
    let is_like_a_day = !episode.ongoing || episode.level < TOWERS * episode.baseline.busy;
    let could_be_daily = past < CYCLE_SEEN && episode.rise >= HOUR || (LONG / 2..DAY).contains(&past) && is_like_a_day;
    (could_be_daily && suspect.length() < DAY)
        .then_some(Excuse::ShortHistory { hours: timeline.hours(&episode.baseline.past) })
}

pub fn new_tool(suspect: &Suspect) -> Option<Excuse> {
    let (traffic, span) = (suspect.case.traffic, suspect.candidate.span());
    let all: Vec<&Cell> = suspect.whole_caller().iter().collect();
    let main = excess_by(traffic, &all, span, Dim::Operation)[0].1;
    let is_spread = main < FOCUS * Traffic::calls(suspect.whole_caller(), span);
    let is_huge = main >= TOWERS * suspect.case.thresholds.newcomer_per_hour * traffic.timeline.hours(span);
    (is_spread && !is_huge && Traffic::calls(all, &(0..suspect.episode().baseline.past.end)) == 0.0)
        .then_some(Excuse::NewTool)
}

/// Too few calls. Below the rate that a newcomer needs, only a steady culprit counts, and only far above its record.
pub fn small(suspect: &Suspect) -> Option<Excuse> {
    let (traffic, thresholds, episode) = (suspect.case.traffic, suspect.case.thresholds, suspect.episode());
    let Episode { baseline, level, calls, .. } = episode;
    let is_slow =
        level.min(calls * HOUR as f64 / baseline.resolution as f64) < baseline.busy + thresholds.newcomer_per_hour;
    let beats_its_record = || {
        let culprit = suspect.candidate.slice.without(&[Dim::Agent]);
        let own = suspect.whole_caller().iter().filter(|cell| culprit.is_culprit(traffic.profile(cell)));
        let hours = traffic.series(own).rates_by(HOUR, &baseline.past);
        let (usual, record) = (median(hours.iter().copied()), WARM * thresholds.growth_factor * baseline.peak);
        usual > 0.0 && *level >= if record > 0.0 { record } else { usual }
    };
    let needs_record = !baseline.past.is_empty() && is_slow;
    (episode.excess() < thresholds.min_calls || needs_record && !beats_its_record()).then_some(Excuse::Small)
}

pub fn few_failures(suspect: &Suspect) -> Option<Excuse> {
    (suspect.episode().excess() < suspect.case.thresholds.min_failures).then_some(Excuse::Small)
}
