//! What the store remembers of the job, for metrics.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Analyzer;
use crate::model::Time;
use crate::model::report::{Health, OpenFinding};
use crate::store::{StateFile, Store};

#[derive(Default, Serialize, Deserialize)]
struct JobState {
    /// The start of 1970 until there has been one, so that an alert on its age fires.
    last_good_pass: Time,
}

impl StateFile for JobState {
    const KEY: &'static str = "state/job.json";
    const REMEDY: Option<&'static str> = None;
}

impl JobState {
    /// The time of the last good pass, or the start of 1970 if a wrong clock put it in the future.
    fn last_good_pass_as_of(&self, now: Time) -> Time {
        self.last_good_pass.if_past(now).unwrap_or_default()
    }
}

/// Records `now` as the last good pass, if it `was_good`. A bad pass still writes the file, so that a job that has
/// never succeeded shows in the metrics.
pub(super) fn note_pass(store: &Store, now: Time, was_good: bool) -> Result<()> {
    let good_at = if was_good { now } else { Time::default() };
    store.update_state(|job: &mut JobState| {
        let recorded = job.last_good_pass_as_of(now);
        job.last_good_pass = recorded.max(good_at);
    })
}

impl Analyzer<'_> {
    /// The health of the job, and of the `named` sources. If none is named, of every source that the store knows.
    pub fn health(&self, open: Vec<OpenFinding>, named: &[&str]) -> Result<Health> {
        let mut sources = self.store.sources()?;
        sources.retain(|name, _| named.is_empty() || named.contains(&name.as_str()));
        Ok(Health {
            now: self.now,
            open,
            sources: sources
                .iter()
                .map(|(name, state)| (self.redactor.apply(name), state.newest.and_then(|at| at.if_past(self.now))))
                .collect(),
            last_good_pass: self.last_good_pass()?,
        })
    }

    pub(super) fn last_good_pass(&self) -> Result<Option<Time>> {
        Ok(self.store.state::<JobState>()?.map(|job| job.last_good_pass_as_of(self.now)))
    }
}
