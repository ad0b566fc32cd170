//! Joins related causes. A cause is a list of candidates, and the first of them is its lead.
//!
//! Each correlation pass describes one relation with a [`Link`]. The earliest cause of a group leads the joined cause,
//! so a pass may sort the causes first.

use std::cmp::Reverse;
use std::hash::Hash;

use crate::detect::candidate::{Candidate, Cause};
use crate::model::{Correlation, Map};

pub struct Link<Key, Fits> {
    /// The relation that is recorded on each cause that joins another.
    pub correlation: Correlation,
    /// The causes of a smaller group stay apart.
    pub min_group_size: usize,
    /// What the leads of two causes must have in common. A lead with no key joins nothing.
    pub key: Key,
    /// Whether the second lead can follow the first.
    pub fits: Fits,
}

impl<K, Key, Fits> Link<Key, Fits>
where
    K: Hash + Eq,
    Key: Fn(&Candidate) -> Option<K>,
    Fits: Fn(&Candidate, &Candidate) -> bool,
{
    /// Groups the related causes, and replaces each group of at least `min_group_size` with one merged cause.
    pub fn join(&self, causes: &mut Vec<Cause>) {
        for mut group in self.group(std::mem::take(causes)) {
            if group.len() < self.min_group_size {
                causes.append(&mut group);
            } else {
                causes.push(self.merge(group));
            }
        }
    }

    /// Puts each cause in the first group that has the same key and whose lead it fits, or else in a new group.
    fn group(&self, causes: Vec<Cause>) -> Vec<Vec<Cause>> {
        let mut groups: Vec<Vec<Cause>> = Vec::new();
        let mut group_numbers_by_key: Map<K, Vec<usize>> = Map::default();
        for cause in causes {
            let lead = &cause[0];
            let Some(key) = self.key_of(lead) else {
                groups.push(vec![cause]);
                continue;
            };
            let with_same_key = group_numbers_by_key.entry(key).or_default();
            let fitting = with_same_key.iter().copied().find(|&number| (self.fits)(lead_of(&groups[number]), lead));
            if let Some(number) = fitting {
                groups[number].push(cause);
            } else {
                with_same_key.push(groups.len());
                groups.push(vec![cause]);
            }
        }
        groups
    }

    fn key_of(&self, lead: &Candidate) -> Option<K> {
        if lead.can_join() { (self.key)(lead) } else { None }
    }

    /// Makes one cause of a group, led by the group's first cause. The result alerts if any of its candidates does.
    fn merge(&self, mut group: Vec<Cause>) -> Cause {
        for follower in &mut group[1..] {
            let its_lead = &mut follower[0];
            its_lead.correlation = Some(self.correlation);
        }
        let mut cause: Cause = group.into_iter().flatten().collect();
        put_lead_operation_first(&mut cause);
        if cause.iter().any(Candidate::is_alerting) {
            cause[0].suppression = None;
        }
        cause
    }
}

/// Makes the lead's main operation the first operation of each `Alike` candidate that has it. A finding's figures add
/// up each candidate's first operation, so they then count the same operation throughout.
fn put_lead_operation_first(cause: &mut [Candidate]) {
    let lead_operation = cause[0].slice.operation();
    for part in cause.iter_mut().filter(|part| part.correlation == Some(Correlation::Alike)) {
        part.slice.operations.sort_by_key(|operation| Reverse(*operation == lead_operation));
    }
}

fn lead_of(group: &[Cause]) -> &Candidate {
    let first_cause = &group[0];
    &first_cause[0]
}

/// Sorts alerting causes first, then ongoing ones, then by rate with the highest first.
pub fn sort_so_worst_leads(causes: &mut [Cause]) {
    causes.sort_by_key(|cause| {
        let lead = &cause[0];
        Reverse((lead.is_alerting(), lead.episode.ongoing, lead.episode.level as i64))
    });
}

/// Sorts alerting causes first, then those with a new error. When one process shows as several callers, the caller that
/// fails is nearer the root cause than a caller that only grew.
pub fn sort_so_failing_leads(causes: &mut [Cause]) {
    causes.sort_by_key(|cause| {
        let lead = &cause[0];
        Reverse((lead.is_alerting(), lead.new_error.is_some()))
    });
}
