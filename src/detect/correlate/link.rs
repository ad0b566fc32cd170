//! The one way in which causes are joined. A pass says who leads, what they must share, and what that makes them.

use std::cmp::Reverse;
use std::hash::Hash;

use crate::detect::candidate::{Candidate, Cause};
use crate::model::{Correlation, Map};

pub struct Link<Key, Fits> {
    pub correlation: Correlation,
    /// The fewest causes that are joined. Fewer stay apart.
    pub fewest: usize,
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
    /// Joins each cause to the first earlier one that has its key and that it fits.
    pub fn join(&self, causes: &mut Vec<Cause>) {
        for mut group in self.group(std::mem::take(causes)) {
            if group.len() < self.fewest {
                causes.append(&mut group);
            } else {
                causes.push(self.merge(group));
            }
        }
    }

    /// Groups the causes that [`Link::join`] would join, however few. Every other cause is a group by itself.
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

    /// Makes one cause of a group, led by its first. It alerts if any part of it does.
    fn merge(&self, mut group: Vec<Cause>) -> Cause {
        for follower in &mut group[1..] {
            let its_lead = &mut follower[0];
            its_lead.correlation = Some(self.correlation);
        }
        let mut cause: Cause = group.into_iter().flatten().collect();
        // Figures add up each part's first operation, so the lead's is moved to the front in the parts that are alike.
        let lead_operation = cause[0].slice.operation();
        for part in cause.iter_mut().filter(|part| part.correlation == Some(Correlation::Alike)) {
            part.slice.operations.sort_by_key(|operation| *operation != lead_operation);
        }
        if cause.iter().any(Candidate::is_alerting) {
            cause[0].suppression = None;
        }
        cause
    }
}

fn lead_of(group: &[Cause]) -> &Candidate {
    let first_cause = &group[0];
    &first_cause[0]
}

/// For the passes that join the same trouble in many places: the worst place that goes on leads.
pub fn sort_so_worst_leads(causes: &mut [Cause]) {
    causes.sort_by_key(|cause| {
        let lead = &cause[0];
        Reverse((lead.is_alerting(), lead.episode.ongoing, lead.episode.level as i64))
    });
}

/// For the passes that join the sides of one process: what fails is nearer the root than what only grew.
pub fn sort_so_failing_leads(causes: &mut [Cause]) {
    causes.sort_by_key(|cause| {
        let lead = &cause[0];
        Reverse((lead.is_alerting(), lead.new_error.is_some()))
    });
}
