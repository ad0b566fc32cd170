//! Finds every interval of time in which a steady series stopped.

use super::baseline::Baseline;
use super::counts::Series;
use super::episode::Episode;
use super::params::*;
use super::stats::{median, variation};
use super::timeline::{Span, overlap, runs};
use crate::model::{DAY, HOUR};

struct Pauses<'a> {
    series: &'a Series,
    is_heartbeat: bool,
    /// Under this rate it is silent.
    threshold: f64,
    born: usize,
}

impl Series {
    /// A heartbeat is known to be steady by what it is, so it needs less of a past and less of a silence.
    pub fn silences(&self, is_heartbeat: bool) -> Vec<Episode> {
        let hourly = self.timeline.whole_hours.iter().map(|hour| self.rate(hour));
        let threshold = SILENT * median(hourly.filter(|rate| *rate > 0.0));
        let judge = Pauses { series: self, is_heartbeat, threshold, born: self.birth() };
        let pauses = runs(judge.born..self.timeline.all().end, |at| self.rate_at(at) < threshold);
        pauses.iter().enumerate().filter_map(|(number, pause)| judge.silence(pause, &pauses[..number])).collect()
    }
}

impl Pauses<'_> {
    fn silence(&self, pause: &Span, earlier: &[Span]) -> Option<Episode> {
        let series = self.series;
        let timeline = &self.series.timeline;
        let length = timeline.settled_length(pause);
        let life = overlap(&timeline.before(pause.start, PAST), &(self.born..pause.start));
        let mut recent = earlier.iter().rev().take_while(|other| other.end > life.start);
        if length < FINEST || recent.any(|other| timeline.length(other) * OUTLASTS_PAUSES > length) {
            return None;
        }
        let ongoing = pause.end == timeline.all().end;
        let needed = self.shortest_that_counts(&life, ongoing)?;
        if length < needed || !self.is_steady(&life) || !self.is_fixture(&life, length) {
            return None;
        }
        let by_its_pace = || self.is_heartbeat.then(|| Baseline::level(series.rate(&life)));
        let baseline = Baseline::fit(series, life.clone()).or_else(by_its_pace)?;
        Some(Episode {
            calls: series.calls(pause),
            expected: series.expected(&baseline, pause),
            level: series.rate(pause),
            score: length as f64 / needed as f64,
            held: length,
            rise: 0,
            span: pause.clone(),
            ongoing,
            baseline,
        })
    }

    fn is_steady(&self, life: &Span) -> bool {
        let hours = self.series.rates_by(HOUR, life);
        hours.iter().filter(|rate| **rate >= self.threshold).count() as f64 >= STEADY * hours.len() as f64
    }

    /// Whether it is no job, since jobs end. One that began part of the way through a short log may be a job. So may one
    /// that was seen at work only briefly, and for less time than its `silence` has lasted.
    fn is_fixture(&self, life: &Span, silence: i64) -> bool {
        let timeline = &self.series.timeline;
        let lived = timeline.length(life);
        if self.is_heartbeat || lived >= DAY {
            return true;
        }
        let was_there_from_the_start = timeline.length(&(0..self.born)) * FIXTURE_FACTOR <= lived;
        was_there_from_the_start && lived >= silence.min(EVEN_PACE_SEEN)
    }

    /// The evener its life has been, the sooner its silence shows. `None` if that life is too short and uneven.
    fn shortest_that_counts(&self, life: &Span, ongoing: bool) -> Option<i64> {
        let series = self.series;
        let timeline = &self.series.timeline;
        let lived = timeline.length(life);
        let minutes = timeline.finer_than(FINEST, &overlap(&timeline.before(life.end, HOUR), life));
        // Any less of it could be one burst of a caller that has one each hour.
        let pace_shows_in = if self.is_heartbeat { FINEST } else { lived.clamp(POLLER_SILENCE, HOUR) };
        if timeline.length(&minutes) >= pace_shows_in && series.is_clockwork(&minutes) {
            return Some(if self.is_heartbeat { FINEST } else { POLLER_SILENCE });
        }
        let is_even = lived >= MOST_OF_A_DAY && variation(&series.rates_by(HOUR, life)) <= CLOCKWORK;
        if is_even || self.is_heartbeat || lived >= PAST && ongoing {
            return Some(STEADY_SILENCE);
        }
        (lived >= PAST).then_some(ENDED_SILENCE)
    }
}
