//! Looks up events for findings. Each file is read once, however many queries touch it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use rayon::prelude::*;

use super::dataset::Dataset;
use super::plan::Step;
use super::search::{Hit, keep_newest, stored_calls};
use super::writes;
use crate::caller::people::register_target_users;
use crate::model::{Dim, Fields, HOUR, MINUTE, Map, OTHERS, Provider, Time, Window, logged_id};
use crate::store::parquet::{ExtraColumns, Shape};
use crate::traffic::{CallLookup, CallQuery, MinuteCount, Samples, Writes};

/// A longer query is about an interval that only counts cover.
const LONGEST_SAMPLE: i64 = 3 * HOUR;
/// Of each file, only this many of the commonest resources and messages are kept. No finding rests on a rarer one.
const TEXTS_KEPT: usize = 1000;
/// Nor on how many requests differ beyond this.
const REQUESTS_KEPT: usize = 10_000;

/// How many of an answer's last calls are kept whole.
const LATEST_KEPT: usize = 3;

/// One minute of one label set, in the answer to the query with this number.
#[derive(PartialEq, Eq, Hash)]
struct MinuteKey {
    query_number: usize,
    label_set: u32,
    minute: Time,
}

impl CallLookup for Dataset<'_> {
    fn samples(&self, queries: &[CallQuery]) -> Result<Vec<Samples>> {
        let files = self.files_for(queries).into_par_iter().with_max_len(1);
        let by_file = files.map(|(step, query_numbers)| self.samples_in_file(step, queries, &query_numbers));
        let by_file = by_file.collect::<Result<Vec<_>>>()?;
        let mut answers = vec![Samples::default(); queries.len()];
        for (query_number, more) in by_file.into_iter().flatten() {
            merge(&mut answers[query_number], more);
        }
        answers.par_iter_mut().for_each(|samples| samples.times.sort_unstable());
        Ok(answers)
    }

    fn minutes(&self, queries: &[CallQuery]) -> Result<Vec<Vec<MinuteCount>>> {
        let files = self.files_for(queries).into_par_iter().with_max_len(1);
        let by_file = files.map(|(step, query_numbers)| self.minutes_in_file(step, queries, &query_numbers));
        let by_file = by_file.collect::<Result<Vec<_>>>()?;
        let mut answers = vec![Vec::new(); queries.len()];
        for (MinuteKey { query_number, label_set, minute }, calls) in by_file.into_iter().flatten() {
            answers[query_number].push(MinuteCount { label_set, minute, calls });
        }
        for counts in &mut answers {
            counts.sort_unstable_by_key(|count| (count.label_set, count.minute));
        }
        Ok(answers)
    }

    fn writes(&self, times: &[(Provider, Window)], is_wanted: fn(Provider, &Fields) -> bool) -> Result<Writes> {
        writes::find(self, times, is_wanted)
    }
}

impl Dataset<'_> {
    /// The files of events that the queries touch, each with the numbers of those queries. A query longer than
    /// [`LONGEST_SAMPLE`] gets none.
    fn files_for(&self, queries: &[CallQuery]) -> Vec<(&Step, Vec<usize>)> {
        let mut by_hour: Map<Time, Vec<usize>> = Map::default();
        for (number, query) in queries.iter().enumerate().filter(|(_, query)| query.during.length() <= LONGEST_SAMPLE) {
            query.during.steps(HOUR).for_each(|hour| by_hour.entry(hour).or_default().push(number));
        }
        let mut files = Vec::new();
        for step in self.plan.steps.iter().filter(|step| step.stored.calls.is_some()) {
            if let Some(query_numbers) = by_hour.get(&step.hour().start) {
                files.push((step, query_numbers.clone()));
            }
        }
        files
    }

    /// One file's part of the answers to the queries with these numbers, by number.
    fn samples_in_file(
        &self,
        step: &Step,
        queries: &[CallQuery],
        query_numbers: &[usize],
    ) -> Result<Map<usize, Samples>> {
        let mut answers: Map<usize, Samples> = Map::default();
        self.search_file(step, queries, query_numbers, Shape::Calls.dims(), ExtraColumns::ALL, |hit: Hit| {
            let rows = rows_during(&hit, queries[hit.query_number].during);
            if rows.is_empty() {
                return;
            }
            // The samples will quote the resources, which may be the names of people.
            let operation = hit.fields[Dim::Operation as usize];
            register_target_users(&self.redactor, operation, hit.fields[Dim::Resource as usize]);
            add_hit(answers.entry(hit.query_number).or_default(), &Hit { rows, ..hit });
        })?;
        for (_dim, counts) in answers.values_mut().flat_map(text_counts_mut) {
            keep_commonest(counts);
        }
        Ok(answers)
    }

    /// One file's calls in each minute, for the queries with these numbers.
    fn minutes_in_file(
        &self,
        step: &Step,
        queries: &[CallQuery],
        query_numbers: &[usize],
    ) -> Result<Map<MinuteKey, u64>> {
        let mut calls: Map<MinuteKey, u64> = Map::default();
        let take = |Hit { query_number, label_set, chunk, rows, .. }: Hit| {
            let during = queries[query_number].during;
            let minute_if_wanted = |time: i64| during.contains(Time(time)).then(|| Time(time).floor(MINUTE));
            for of_one_minute in chunk.times[rows].chunk_by(|a, b| minute_if_wanted(*a) == minute_if_wanted(*b)) {
                if let Some(minute) = minute_if_wanted(of_one_minute[0]) {
                    *calls.entry(MinuteKey { query_number, label_set, minute }).or_default() +=
                        of_one_minute.len() as u64;
                }
            }
        };
        self.search_file(step, queries, query_numbers, &self.plan.dims(step), ExtraColumns::NONE, take)?;
        Ok(calls)
    }
}

/// The hit's rows that fall in `during`. They must be in order of time, as they are when every column is read.
fn rows_during(hit: &Hit, during: Window) -> Range<usize> {
    let times = &hit.chunk.times[hit.rows.clone()];
    let row_at = |edge: Time| hit.rows.start + times.partition_point(|&at| Time(at) < edge);
    row_at(during.start)..row_at(during.end)
}

/// The samples' counts of calls by text, each with the dimension that its texts come from.
fn text_counts_mut(samples: &mut Samples) -> [(Dim, &mut Map<String, u64>); 4] {
    let Samples { resources, messages, outlines, bindings, .. } = samples;
    [(Dim::Resource, resources), (Dim::Message, messages), (Dim::Request, outlines), (Dim::AllowedBy, bindings)]
}

/// Adds one file's part of an answer, `more`, to `samples`. The times are left for the caller to sort.
fn merge(samples: &mut Samples, more: Samples) {
    add_counts(&mut samples.resources, more.resources);
    add_counts(&mut samples.messages, more.messages);
    add_counts(&mut samples.outlines, more.outlines);
    add_counts(&mut samples.bindings, more.bindings);
    samples.times.extend(more.times);
    samples.requests.extend(more.requests);
    for (error, first_call_by_minute) in more.first_call_by_error_and_minute {
        keep_earlier_calls(samples.first_call_by_error_and_minute.entry(error).or_default(), first_call_by_minute);
    }
    samples.latest.extend(more.latest);
    keep_newest(&mut samples.latest, LATEST_KEPT, |call| call);
}

fn add_counts(calls_by_text: &mut Map<String, u64>, more: Map<String, u64>) {
    for (text, calls) in more {
        *calls_by_text.entry(text).or_default() += calls;
    }
}

/// The time and id of the first call in each minute.
type FirstCallByMinute = BTreeMap<Time, (Time, String)>;

/// Adds `more` to `first_calls`. Where both have a call for a minute, the earlier call is kept.
fn keep_earlier_calls(first_calls: &mut FirstCallByMinute, more: FirstCallByMinute) {
    for (minute, call) in more {
        if first_calls.get(&minute).is_none_or(|first| call < *first) {
            first_calls.insert(minute, call);
        }
    }
}

/// Adds a hit's times, texts, requests, and first and latest calls to `samples`. The hit has at least one row, and its
/// rows are in order of time.
fn add_hit(samples: &mut Samples, hit: &Hit) {
    samples.times.extend(hit.rows.clone().map(|row| Time(hit.chunk.times[row])));
    count_texts(samples, hit);
    add_latest(samples, hit);
    add_request_hashes(samples, hit);
    add_firsts(samples, hit);
}

fn add_latest(samples: &mut Samples, hit: &Hit) {
    let Hit { chunk, rows, fields, .. } = hit;
    let last_time = Time(chunk.times[rows.end - 1]);
    let has_enough_newer = samples.latest.get(LATEST_KEPT - 1).is_some_and(|oldest_kept| last_time < oldest_kept.time);
    if has_enough_newer {
        return;
    }
    let last_rows = rows.clone().rev().take(LATEST_KEPT);
    samples.latest.extend(stored_calls(hit.provider, chunk, fields, last_rows));
    keep_newest(&mut samples.latest, LATEST_KEPT, |call| call);
}

fn add_request_hashes(samples: &mut Samples, hit: &Hit) {
    for row in hit.rows.clone() {
        if samples.requests.len() >= REQUESTS_KEPT {
            return;
        }
        samples.requests.extend(hit.chunk.measures(row).request_hash.map(u64::from));
    }
}

/// Keeps, for the hit's error, the first call of each minute that has an id.
fn add_firsts(samples: &mut Samples, hit: &Hit) {
    let Hit { chunk, rows, fields, .. } = hit;
    let firsts = samples.first_call_by_error_and_minute.entry_ref(fields[Dim::Error as usize]).or_default();
    for row in rows.clone() {
        let time = Time(chunk.times[row]);
        let minute = time.floor(MINUTE);
        let is_first_of_minute = firsts.get(&minute).is_none_or(|(first, _)| time < *first);
        if is_first_of_minute && let Some(id) = logged_id(fields[Dim::LogId as usize], chunk.id(row)) {
            firsts.insert(minute, (time, id));
        }
    }
}

/// Adds the hit's calls to the counts by resource, message, request outline and binding.
fn count_texts(samples: &mut Samples, hit: &Hit) {
    // A message may quote the name of its session. If the dataset lists that session only as `OTHERS`, the redactor
    // does not know the name and could not hide it, so replace the name here.
    let scrubbed_message = hit.folded_session.map(|session| hit.fields[Dim::Message as usize].replace(session, OTHERS));
    for (dim, counts) in text_counts_mut(samples) {
        let text = match scrubbed_message.as_deref() {
            Some(message) if dim == Dim::Message => message,
            _ => hit.fields[dim as usize],
        };
        if !text.is_empty() {
            *counts.entry_ref(text).or_default() += hit.rows.len() as u64;
        }
    }
}

fn keep_commonest(counts: &mut Map<String, u64>) {
    if counts.len() <= TEXTS_KEPT {
        return;
    }
    let mut all: Vec<(String, u64)> = std::mem::take(counts).into_iter().collect();
    // The most calls come first, and ties go by text.
    all.select_nth_unstable_by(TEXTS_KEPT, |(a, a_calls), (b, b_calls)| b_calls.cmp(a_calls).then_with(|| a.cmp(b)));
    counts.extend(all.into_iter().take(TEXTS_KEPT));
}
