//! Finds every stretch of time in which a steady series stopped.

use super::baseline::Baseline;
use super::counts::Series;
use super::episode::Episode;
use super::stats::{median, variation};
use super::timeline::{Span, overlap, runs};
use super::tuning::*;
use crate::model::{DAY, HOUR};

impl Series {
    /// A `heartbeat` is known to be steady by what it is, so it needs less of a past and less of a silence.
    pub fn silences(&self, heartbeat: bool) -> Vec<Episode> {
        let (timeline, born) = (&self.timeline, self.birth());
        let hourly = timeline.whole_hours.iter().map(|hour| self.rate(hour));
        let line = SILENT * median(hourly.filter(|rate| *rate > 0.0));
        let pauses = runs(born..timeline.all().end, |at| self.rate_at(at) < line);
        let judge = |(number, span): (usize, &Span)| {
            let (length, ongoing) = (timeline.settled_length(span), span.end == timeline.all().end);
            let life = overlap(&timeline.before(span.start, PAST), &(born..span.start));
            let earlier = pauses[..number].iter().rev().take_while(|pause| pause.end > life.start);
            if length < FINEST || earlier.map(|pause| timeline.length(pause)).any(|it| it * SCALES_HELD > length) {
                return None;
            }
            let (lived, hours) = (timeline.length(&life), self.rates_by(HOUR, &life));
            let is_steady = hours.iter().filter(|rate| **rate >= line).count() as f64 >= STEADY * hours.len() as f64;
            // What began part of the way through a short log may be a job, and jobs end.
            let is_fixture = heartbeat || lived >= DAY || timeline.length(&(0..born)) * SCALES_HELD <= lived;
            let minutes = timeline.finer_than(FINEST, &overlap(&timeline.before(life.end, HOUR), &life));
            let least = if heartbeat { FINEST } else { SCALES_HELD * FINEST };
            // Any less of it could be one burst of a caller that has one each hour.
            let shows_its_pace = timeline.length(&minutes) >= if heartbeat { least } else { lived.clamp(least, HOUR) };
            let is_poller = shows_its_pace && self.is_clockwork(&minutes);
            let is_even = lived >= DAY - LONG && variation(&hours) <= CLOCKWORK;
            let needed = match () {
                _ if is_poller => least,
                _ if is_even || heartbeat || lived >= PAST && ongoing => SCALES_HELD * HOUR,
                _ if lived >= PAST => LONG,
                _ => return None,
            };
            let baseline = Baseline::fit(self, life.clone()).or(heartbeat.then(|| Baseline::level(self.rate(&life))))?;
            (is_steady && is_fixture && length >= needed).then(|| Episode {
                calls: self.calls(span),
                expected: self.expected(&baseline, span),
                level: self.rate(span),
                score: length as f64 / needed as f64,
                held: length,
                rise: 0,
                span: span.clone(),
                ongoing,
                baseline,
            })
        };
        pauses.iter().enumerate().filter_map(judge).collect()
    }
}
