//! Finds every stretch of time in which a series stood far above its baseline.

use super::baseline::Baseline;
use super::counts::Series;
use super::stats::median;
use super::timeline::{Span, overlap, runs};
use super::tuning::*;
use crate::model::{DAY, HOUR, Window, ratio};

/// How far above a busy hour a series must be: this many times, and by this many calls an hour.
#[derive(Clone, Copy, Debug)]
pub struct Hurdle {
    pub factor: f64,
    pub floor: f64,
}

impl Hurdle {
    pub fn line(self, busy: f64) -> f64 {
        (self.factor * busy).max(busy + self.floor).max(f64::MIN_POSITIVE)
    }

    fn warm(self, busy: f64) -> f64 {
        (WARM * self.line(busy)).max(busy)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Episode {
    pub span: Span,
    pub baseline: Baseline,
    /// The calls during the span, and how many were expected.
    pub calls: f64,
    pub expected: f64,
    /// The median rate while it was above the line.
    pub level: f64,
    /// The level over the line: at least 1.
    pub score: f64,
    /// How long its longest plateau lasted. Zero for a burst.
    pub held: i64,
    /// How long it took to get going, after the stretch in which it began. Zero for a step.
    pub rise: i64,
    pub ongoing: bool,
}

impl Episode {
    pub fn excess(&self) -> f64 {
        (self.calls - self.expected).abs()
    }
}

/// The baseline for an episode that would start at this stretch and rate, if one could.
type Fit<'a> = &'a dyn Fn(usize, f64) -> Option<Baseline>;

impl Series {
    /// Every episode against the series' own past, which starts at stretch `from`. A step up within one is another.
    pub fn episodes(&self, from: usize, hurdle: Hurdle) -> Vec<Episode> {
        let span = from..self.timeline.all().end;
        let mut found = self.episodes_within(span.clone(), hurdle);
        // A job that is busy for two hours a night excuses no loop that goes on all day.
        let lasts = |at: usize, rate: f64| {
            self.timeline.after(at, LONG).all(|later| self.lately(later, HOUR) > WARM * WARM * rate)
        };
        let is_raised = |at: usize, rate: f64| rate > WARM * hurdle.factor * self.rate(&self.timeline.before(at, PAST));
        let by_day = |at: usize, rate: f64| {
            (is_raised(at, rate) && lasts(at, rate)).then(|| Baseline::by_day(self, from..at))?
        };
        for episode in self.search_at(HOUR, span.clone(), hurdle, &by_day).into_iter().filter(|it| it.held >= LONG) {
            if !found.iter().any(|it| it.held >= LONG && !overlap(&it.span, &episode.span).is_empty()) {
                found.push(episode);
            }
        }
        for climb in self.climbs(&span) {
            let Some(baseline) = Baseline::fit(self, from..climb.start) else { continue };
            let episodes = self
                .search_at(HOUR, climb.start..span.end, hurdle, &|at, _| climb.contains(&at).then(|| baseline.clone()));
            // A leak on top of a level that rose long before is an episode of its own.
            let lead_in = self.timeline.before(climb.start, DAY).start;
            let is_known = |leak: &Episode| {
                found.iter().any(|it| {
                    it.held >= LONG && (lead_in..leak.span.end).contains(&it.span.start) && it.span.end >= leak.span.end
                })
            };
            let leaks: Vec<Episode> =
                episodes.into_iter().filter(|it| it.held >= LONG && it.rise >= HOUR && !is_known(it)).collect();
            found.extend(leaks);
        }
        found
    }

    /// The runs of days that are each well above the one before. A baseline that moves on would climb with them.
    fn climbs(&self, span: &Span) -> Vec<Span> {
        let mut days = vec![self.timeline.before(span.end, DAY)];
        while let Some(start) = days.last().map(|day| day.start).filter(|start| *start > span.start) {
            days.push(self.timeline.before(start, DAY));
        }
        days.reverse();
        let levels: Vec<f64> = days.iter().map(|day| median(self.rates_by(HOUR, day))).collect();
        let climbs = runs(1..days.len(), |day| levels[day] > CLIMB * levels[day - 1]);
        climbs
            .iter()
            .filter(|it| it.len() >= DAYS_CLIMBED)
            .map(|it| days[it.start].start..days[it.end - 1].end)
            .collect()
    }

    /// Every episode above `line`, for what has no past. `usual` is what it should have been.
    pub fn episodes_above(&self, line: f64, usual: f64) -> Vec<Episode> {
        self.search(self.timeline.all(), Hurdle { factor: 1.0, floor: line - usual }, &|_, _| {
            Some(Baseline::level(usual))
        })
    }

    fn episodes_within(&self, span: Span, hurdle: Hurdle) -> Vec<Episode> {
        let hours = &self.timeline.whole_hours;
        let rates: Vec<f64> = hours.iter().map(|hour| self.rate(hour)).collect();
        let fit = |at: usize, rate: f64| {
            // Fitting is slow, and a rate that is not even above most of the past needs none.
            let known = overlap(&self.timeline.before(at, PAST), &span);
            let first = hours.partition_point(|hour| hour.start < known.start);
            let week = &rates[first..hours.partition_point(|hour| hour.end <= at).max(first)];
            let as_high = week.iter().filter(|past| hurdle.warm(**past) >= rate).count();
            (as_high * 2 <= week.len()).then(|| Baseline::fit(self, span.start..at))?
        };
        let mut found = self.search(span.clone(), hurdle, &fit);
        for outer in found.clone().iter().filter(|it| it.held > 0 && it.span.start > span.start) {
            let is_new = |inner: &Episode| inner.rise <= FINEST || inner.baseline.past.start > outer.span.start;
            found.extend(self.episodes_within(outer.span.clone(), hurdle).into_iter().filter(is_new));
        }
        found
    }

    /// At each scale in turn. A plateau at a long scale stands, and the rest is looked at again more closely.
    fn search(&self, span: Span, hurdle: Hurdle, fit: Fit) -> Vec<Episode> {
        let mut found = self.search_at(HOUR, span.clone(), hurdle, fit);
        for scale in &SCALES[1..] {
            let Some(first) = span.clone().find(|&at| self.timeline.stretches[at].length() < HOUR / 2) else { break };
            let start = first.saturating_sub(SCALES_HELD as usize).max(span.start);
            for episode in self.search_at(*scale, start..span.end, hurdle, fit) {
                let meets = |other: &Episode| !overlap(&other.span, &episode.span).is_empty();
                if !found.iter().any(|other| other.held > 0 && meets(other)) {
                    found.retain(|other| !meets(other));
                    found.push(episode);
                }
            }
        }
        found.sort_by_key(|episode| episode.span.start);
        found
    }

    fn search_at(&self, scale: i64, span: Span, hurdle: Hurdle, fit: Fit) -> Vec<Episode> {
        let (mut found, mut start) = (Vec::new(), span.start);
        while start < span.end {
            let (rate, mut end) = (self.lately(start, scale), start + 1);
            let baseline = (rate > hurdle.warm(0.0)).then(|| fit(start, rate)).flatten();
            if let Some(baseline) = baseline.filter(|baseline| rate > hurdle.warm(baseline.busy)) {
                let mut next = end;
                while next < span.end && self.timeline.length(&(end..next)) <= SCALES_HELD * scale {
                    next += 1;
                    end = if self.lately(next - 1, scale) > hurdle.warm(baseline.busy) { next } else { end };
                }
                found.extend(self.measure(start..end, scale, hurdle, baseline));
            }
            start = end;
        }
        found
    }

    /// The episode in a warm `run`, if any of it is above the line.
    fn measure(&self, run: Span, scale: i64, hurdle: Hurdle, baseline: Baseline) -> Option<Episode> {
        let (timeline, line, warm) = (&self.timeline, hurdle.line(baseline.busy), hurdle.warm(baseline.busy));
        let back_from = |start: usize, least: f64| {
            (baseline.past.start..start).rfind(|&at| self.rate_at(at) < least).map_or(baseline.past.start, |at| at + 1)
        };
        // An average lags, so each run is cut to the stretches that are themselves above the line.
        let trimmed = |hot: Span| {
            let mut above = hot.filter(|&at| self.rate_at(at) >= line);
            let first = above.next()?;
            Some(back_from(first, line)..above.next_back().unwrap_or(first) + 1)
        };
        let hot: Vec<Span> = runs(run, |at| self.lately(at, scale) >= line).into_iter().filter_map(trimmed).collect();
        let above = || hot.iter().flat_map(Span::clone).filter(|&at| self.rate_at(at) >= line);
        let level = median(hot.iter().flat_map(|run| self.rates_by(scale, run)).filter(|rate| *rate >= line)).max(line);
        let reaches = |share: f64| above().find(|&at| self.rate_at(at) >= share * level);
        let start = back_from(reaches(UNDER_WAY)?, warm.max(LEADING_EDGE * level));
        let mut end = hot.last()?.end;
        let goes_on = |end: usize| {
            let after_a_dip =
                (end + 1..timeline.after(end, DIP + 1).end).find(|&at| self.rate_at(at) > warm.max(UNDER_WAY * level));
            let next = (end < timeline.all().end && self.rate_at(end) > warm.max(TRAILING_EDGE * level)).then_some(end);
            next.or(after_a_dip)
        };
        while let Some(last) = goes_on(end) {
            end = last + 1;
        }

        // Runs with only a dip between them are one plateau.
        let is_one = |a: &Span, b: &Span| timeline.length(&(a.end.min(b.start)..b.start)) <= DIP;
        let held = |runs: &[Span]| {
            let span = runs[0].start..runs[runs.len() - 1].end;
            let seen: i64 = timeline.stretches[span.clone()].iter().map(|stretch| stretch.length().min(scale)).sum();
            let lasts = seen >= SCALES_HELD * scale || timeline.length(&span) >= LONG || span == timeline.all();
            (lasts && self.calls(&span) * HOUR as f64 >= line * baseline.resolution as f64)
                .then(|| timeline.length(&span))
        };
        let unbroken = hot.chunk_by(is_one).filter_map(held).max().unwrap_or(0);
        // Spikes that come again and again add up, if each dwarfs all of the past.
        let towering = above().filter(|&at| self.rate_at(at) >= TOWERS * line.max(baseline.peak));
        let recurring = Some(towering.map(|at| timeline.stretches[at].length()).sum()).filter(|time| *time >= LONG);
        let mut lulls: Vec<i64> =
            runs(start..end, |at| self.rate_at(at) <= warm).iter().map(|lull| timeline.length(lull)).collect();
        lulls.sort_unstable();
        let usual_lull = lulls.iter().rev().nth(1).copied().unwrap_or(0);
        let (span, rise) = (start..end, start + 1..reaches(ALIKE)?.max(start + 1));
        Some(Episode {
            calls: self.calls(&span),
            expected: self.expected(&baseline, &span),
            level,
            score: ratio(level, line),
            held: unbroken.max(recurring.unwrap_or(0)),
            rise: timeline.length(&rise),
            ongoing: timeline.settled_length(&(end..timeline.all().end)) <= DIP.max(usual_lull),
            span,
            baseline,
        })
    }

    /// The rate at which something like `episode` is under way, as whole hours would show it.
    fn likeness(&self, episode: &Episode) -> f64 {
        let hours = self.timeline.hours(&episode.span);
        episode.expected / hours + UNDER_WAY * episode.excess() / hours.max(1.0)
    }

    /// How many earlier runs were about as long and as large.
    pub fn precedents(&self, episode: &Episode) -> usize {
        let (timeline, line) = (&self.timeline, self.likeness(episode).max(episode.baseline.busy));
        let is_alike = |run: &&Span| {
            let length = |span: &Span| timeline.length(span).max(HOUR) as f64;
            self.calls(run) >= ALIKE * episode.calls && length(run) >= ALIKE * length(&episode.span)
        };
        runs(0..episode.span.start, |at| self.lately(at, HOUR) >= line).iter().filter(is_alike).count()
    }

    /// Whether the like began at the same point of at least half of the neighbouring periods, earlier or later.
    pub fn recurs_every(&self, period: i64, episode: &Episode) -> bool {
        let time = self.timeline.time_of(&episode.span);
        let under_way = |span: &Span| -> f64 {
            let stretches = span.clone().filter(|&at| self.lately(at, HOUR) >= self.likeness(episode));
            stretches.map(|at| self.timeline.stretches[at].hours()).sum()
        };
        let came_again = |periods: i64| {
            let (start, end) = (time.start + periods * period - SCHEDULE_SLACK, time.end + periods * period);
            let lead_in = self.timeline.during(Window::new(start - SCHEDULE_SLACK, start));
            let span = self.timeline.during(Window::new(start, end + SCHEDULE_SLACK));
            let is_logged = self.timeline.length(&span) >= time.length() + SCHEDULE_SLACK;
            is_logged.then(|| {
                self.calls(&span) >= ALIKE * episode.calls
                    && self.rate(&lead_in) < self.likeness(episode).max(self.rate(&span) * UNDER_WAY)
                    && under_way(&span) > UNDER_WAY * under_way(&episode.span)
            })
        };
        let seen: Vec<bool> = [-2, -1, 1, 2].into_iter().filter_map(came_again).collect();
        let fits = time.length() + 2 * SCHEDULE_SLACK <= period;
        fits && seen.contains(&true) && seen.iter().filter(|again| **again).count() * 2 >= seen.len()
    }
}
