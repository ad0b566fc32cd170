//! Looks up single calls for findings. Each hour's file is read once, however many questions touch it.

use anyhow::Result;
use rayon::prelude::*;

use super::Dataset;
use crate::detect::{Ask, CallLookup, Samples};
use crate::model::{Dim, HOUR, MINUTE, Map, NO_LOG_ID, Time, format_uuid};
use crate::store::StoredHour;
use crate::store::parquet::Shape;

/// A longer question is about a stretch that only counts cover.
const LONGEST_SAMPLE: i64 = 3 * HOUR;

impl CallLookup for Dataset<'_> {
    fn samples(&self, asks: &[Ask]) -> Result<Vec<Samples>> {
        let by_hour = self.hours.par_iter().with_max_len(1).map(|hour| self.sample_hour(hour, asks));
        let mut answers = vec![Samples::default(); asks.len()];
        for (ask, more) in by_hour.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            let samples = &mut answers[ask];
            samples.times.extend(more.times);
            samples.firsts.extend(more.firsts);
            samples.last = samples.last.take().max(more.last);
            for (all, more) in [(&mut samples.resources, more.resources), (&mut samples.messages, more.messages)] {
                more.into_iter().for_each(|(text, calls)| *all.entry(text).or_default() += calls);
            }
        }
        Ok(answers)
    }
}

impl Dataset<'_> {
    fn sample_hour(&self, hour: &StoredHour, asks: &[Ask]) -> Result<Map<usize, Samples>> {
        let (facts, partition) = (&self.facts, hour.partition);
        let mut wanted: Map<[&str; Dim::STORED], Vec<usize>> = Map::default();
        let is_here =
            |(_, ask): &(usize, &Ask)| ask.during.overlaps(partition.window()) && ask.during.length() <= LONGEST_SAMPLE;
        for (number, ask) in asks.iter().enumerate().filter(is_here) {
            let profiles = ask.profiles.iter().map(|&profile| &facts.profiles[profile as usize]);
            for profile in profiles.filter(|profile| facts.name(profile[Dim::Provider]) == partition.provider.name()) {
                wanted.entry(std::array::from_fn(|dim| facts.name(profile.0[dim]))).or_default().push(number);
            }
        }
        let mut answers: Map<usize, Samples> = Map::default();
        let Some(entry) = hour.calls.as_ref().filter(|_| !wanted.is_empty()) else { return Ok(answers) };
        let details = if partition.window().overlaps(self.scope.window) { &self.details[..] } else { &[] };
        for chunk in self.store.scan(entry, Shape::Calls, Shape::Calls.dims(), true)?.into_iter().flatten() {
            let chunk = chunk?;
            for run in chunk.runs() {
                let fields = chunk.fields(run.start);
                let as_read = std::array::from_fn(|at| {
                    if at < Dim::ROLLED_UP || details.contains(&Dim::ALL[at]) { fields[at] } else { "" }
                });
                for &ask in wanted.get(&as_read).into_iter().flatten() {
                    let [start, end] = [asks[ask].during.start, asks[ask].during.end]
                        .map(|edge| run.start + chunk.times[run.clone()].partition_point(|&at| Time(at) < edge));
                    if start == end {
                        continue;
                    }
                    let samples = answers.entry(ask).or_default();
                    samples.times.extend(chunk.times[start..end].iter().map(|&at| Time(at)));
                    for (counts, dim) in
                        [(&mut samples.resources, Dim::Resource), (&mut samples.messages, Dim::Message)]
                    {
                        if !fields[dim as usize].is_empty() {
                            *counts.entry_ref(fields[dim as usize]).or_default() += (end - start) as u64;
                        }
                    }
                    let time = |row: usize| Time(chunk.times[row]);
                    let cite = |row: usize| Some((time(row), logged_id(fields[Dim::LogId as usize], chunk.id(row))?));
                    for row in start..end {
                        let minute = time(row).floor(MINUTE);
                        if samples.firsts.get(&minute).is_none_or(|(first, _)| time(row) < *first) {
                            samples.firsts.extend(cite(row).map(|call| (minute, call)));
                        }
                    }
                    if samples.last.as_ref().is_none_or(|(last, _)| time(end - 1) > *last) {
                        samples.last = cite(end - 1).or(samples.last.take());
                    }
                }
            }
        }
        answers.values_mut().for_each(|samples| samples.times.sort_unstable());
        Ok(answers)
    }
}

/// The id to look a call up by in its log, if it has one.
pub fn logged_id(log_id: &str, id: u128) -> Option<String> {
    match log_id {
        "" if id != 0 => Some(format_uuid(id)),
        "" | NO_LOG_ID => None,
        text => Some(text.to_owned()),
    }
}
