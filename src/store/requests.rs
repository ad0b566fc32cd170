//! Counts how often a group of calls makes the same request. A group is one hour's calls that agree in who called what,
//! that is, in every field before [`Dim::Request`].
//!
//! A group is counted one rollup row at a time. A period is one of the hour's minutes, five minutes or quarter hours,
//! or the hour itself. A request counts once in each period in which the group made it.

use std::num::NonZeroU64;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::{Batch, CallRow, Dim, Fields, HOUR, MINUTE, Map, RequestCounts, Time};

/// A bit for each minute of an hour.
#[derive(Clone, Copy, Default)]
struct MinuteSet(u64);

impl MinuteSet {
    const NONE: MinuteSet = MinuteSet(0);

    /// Only the minute that `time` is in.
    fn of(time: Time) -> MinuteSet {
        MinuteSet(1 << (time.0.rem_euclid(HOUR) / MINUTE))
    }

    fn include(&mut self, other: MinuteSet) {
        self.0 |= other.0;
    }

    fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// How many of the hour's periods of `length` minutes have a minute that is set.
    fn periods(self, length: usize) -> u32 {
        // A shortcut for the usual request, which is made in only one minute.
        if self.count() <= 1 {
            return self.count();
        }
        let first_period = (1 << length) - 1;
        (0..60).step_by(length).filter(|start| (self.0 >> start) & first_period != 0).count() as u32
    }
}

/// What a label set tells of its calls' requests, as hashes.
struct RequestTarget {
    resource: u64,
    /// `None` if it has neither.
    resource_and_message: Option<u64>,
}

impl RequestTarget {
    fn of(fields: &Fields) -> RequestTarget {
        let resource = fields[Dim::Resource as usize];
        let message = fields[Dim::Message as usize];
        let resource_hash = xxh3_64_with_seed(resource.as_bytes(), 0);
        let has_either = !resource.is_empty() || !message.is_empty();
        let resource_and_message = has_either.then(|| xxh3_64_with_seed(message.as_bytes(), resource_hash));
        RequestTarget { resource: resource_hash, resource_and_message }
    }

    /// What a call with this `hash` is known by. `None` if nothing is known of its request.
    fn request(&self, hash: Option<NonZeroU64>) -> Option<u64> {
        match hash {
            // Some services log the resource outside the request, so it is mixed in.
            Some(hash) => Some(hash.get() ^ self.resource),
            None => self.resource_and_message,
        }
    }
}

/// One counter serves every group in turn, so that its buffers are allocated once.
#[derive(Default)]
pub struct RequestCounter {
    /// The requests of the rollup row that is being counted, each with minutes in which it was made. A request may be
    /// listed more than once.
    requests_in_current_row: Vec<(u64, MinuteSet)>,
    /// By request, the minutes in which the group's earlier rollup rows made it.
    requests_in_earlier_rows: Map<u64, MinuteSet>,
}

impl RequestCounter {
    /// Call this before each group. Within a group, a request counts only in the first rollup row that has it. A
    /// request can be in several rows, since clients draw the timeout of a watch at random.
    pub fn forget_requests(&mut self) {
        self.requests_in_current_row.clear();
        self.requests_in_earlier_rows.clear();
    }

    /// Counts the distinct requests among `rows` in each minute, five minutes, quarter hour and hour. `rows` are the
    /// calls of one rollup row.
    pub fn count(&mut self, batch: &Batch<CallRow>, rows: &[CallRow]) -> RequestCounts {
        // Requests from this group's previous rollup row must not count again.
        for (request, minutes) in self.requests_in_current_row.drain(..) {
            self.requests_in_earlier_rows.entry(request).or_default().include(minutes);
        }
        let mut counts = RequestCounts::default();
        let mut active = MinuteSet::NONE;
        for run in rows.chunk_by(|a, b| a.label_set == b.label_set) {
            let target = RequestTarget::of(&batch.fields(run[0].label_set));
            for row in run {
                let minute = MinuteSet::of(row.time);
                let hash = row.measures.request_hash;
                active.include(minute);
                counts.hashed += u32::from(hash.is_some());
                match target.request(hash) {
                    Some(request) => self.note_request(request, minute),
                    None => {
                        // An unknown request must be taken to differ from every other.
                        let already_counted = MinuteSet::NONE;
                        add_distinct(&mut counts, already_counted, minute);
                    }
                }
            }
        }
        counts.active_minutes = active.count();
        self.count_known_requests(&mut counts);
        counts
    }

    /// Counts each request of the current rollup row once in each period, except where an earlier row has counted it.
    /// The next call of `count` moves these requests into `requests_in_earlier_rows`.
    fn count_known_requests(&mut self, counts: &mut RequestCounts) {
        self.requests_in_current_row.sort_unstable_by_key(|(request, _)| *request);
        for same_request in self.requests_in_current_row.chunk_by(|(a, _), (b, _)| a == b) {
            let (request, _) = same_request[0];
            let already_counted = self.requests_in_earlier_rows.get(&request).copied().unwrap_or(MinuteSet::NONE);
            let mut all_minutes = already_counted;
            for (_, minutes) in same_request {
                all_minutes.include(*minutes);
            }
            add_distinct(counts, already_counted, all_minutes);
        }
    }

    /// Notes that `request` was made in `minute`, a set of one. Consecutive repeats share an entry.
    fn note_request(&mut self, request: u64, minute: MinuteSet) {
        match self.requests_in_current_row.last_mut() {
            Some((last_request, minutes)) if *last_request == request => minutes.include(minute),
            _ => self.requests_in_current_row.push((request, minute)),
        }
    }
}

/// Counts one request in each period that has one of `all_minutes` but none of `already_counted`, which is a subset.
fn add_distinct(counts: &mut RequestCounts, already_counted: MinuteSet, all_minutes: MinuteSet) {
    counts.distinct_1m += all_minutes.count() - already_counted.count();
    counts.distinct_5m += all_minutes.periods(5) - already_counted.periods(5);
    counts.distinct_15m += all_minutes.periods(15) - already_counted.periods(15);
    counts.distinct_1h += u32::from(already_counted.count() == 0);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Measures, SECOND, Set, Time};

    #[test]
    fn the_counts_are_those_of_plain_sets() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..50 {
            let mut batch = Batch::default();
            let label_set = batch.intern(&[""; Dim::STORED]);
            for _ in 0..random.usize(1..200) {
                let measures = Measures { request_hash: random.u64(..6).try_into().ok(), micros: None };
                batch.rows.push(CallRow::new(0, Time(7 * HOUR + random.i64(0..3600) * SECOND), label_set, measures));
            }
            let unknown = batch.rows.iter().filter(|row| { row.measures.request_hash }.is_none()).count();
            let distinct = |minutes: i64| {
                let pair = |row: &CallRow| Some(({ row.measures.request_hash }?, row.time.floor(minutes * MINUTE)));
                (batch.rows.iter().filter_map(pair).collect::<Set<_>>().len() + unknown) as u32
            };
            let active: Set<Time> = batch.rows.iter().map(|row| row.time.floor(MINUTE)).collect();
            let hashed = (batch.rows.len() - unknown) as u32;
            let expected = [hashed, active.len() as u32, distinct(1), distinct(5), distinct(15), distinct(60)];
            assert_eq!(RequestCounter::default().count(&batch, &batch.rows).columns(), expected);
        }
    }
}
