//! Looks up single calls for a finding's evidence.

use anyhow::Result;

use super::Dataset;
use crate::detect::{CallLookup, Samples};
use crate::model::{Dim, HOUR, NO_LOG_ID, Provider, Set, Time, Window, format_uuid};
use crate::store::parquet::Shape;

const LONGEST_SAMPLE: i64 = 3 * HOUR;

impl CallLookup for Dataset<'_> {
    fn samples(&self, during: Window, profiles: &Set<u32>) -> Result<Samples> {
        let (facts, mut samples) = (&self.facts, Samples::default());
        let profiles = || profiles.iter().map(|&number| &facts.profiles[number as usize]);
        let wanted: Set<[&str; Dim::ROLLED_UP]> =
            profiles().map(|profile| std::array::from_fn(|dim| facts.name(profile.0[dim]))).collect();
        let provider = profiles().next().and_then(|profile| Provider::named(facts.name(profile[Dim::Provider])));
        let hours = self
            .hours
            .iter()
            .filter(|hour| Some(hour.partition.provider) == provider && hour.partition.window().overlaps(during));
        for entry in hours.filter_map(|hour| hour.calls.as_ref()).filter(|_| during.length() <= LONGEST_SAMPLE) {
            for chunk in self.store.scan(entry, Shape::Calls, Shape::Calls.dims(), true)?.into_iter().flatten() {
                let chunk = chunk?;
                for run in chunk.runs() {
                    let text = |dim: usize| chunk.columns[dim].text(run.start);
                    let [start, end] = [during.start, during.end]
                        .map(|edge| run.start + chunk.times[run.clone()].partition_point(|&at| Time(at) < edge));
                    if start == end || !wanted.contains(&std::array::from_fn(text)) {
                        continue;
                    }
                    samples.times.extend(chunk.times[start..end].iter().map(|&at| Time(at)));
                    for (counts, dim) in
                        [(&mut samples.resources, Dim::Resource), (&mut samples.messages, Dim::Message)]
                    {
                        if !text(dim as usize).is_empty() {
                            *counts.entry_ref(text(dim as usize)).or_default() += (end - start) as u64;
                        }
                    }
                    let cite = |row: usize| {
                        Some((Time(chunk.times[row]), logged_id(text(Dim::LogId as usize), chunk.id(row))?))
                    };
                    samples.first = samples.first.take().into_iter().chain(cite(start)).min();
                    samples.last = samples.last.take().max(cite(end - 1));
                }
            }
        }
        samples.times.sort_unstable();
        Ok(samples)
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
