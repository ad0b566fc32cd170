//! Writers that are interrupted by one another, and killed, just before a write or just after it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use bytes::Bytes;
use fastrand::Rng;

use crate::blob::{Blobs, Entry, Expect, Put};
use crate::model::lock;

/// One write in this many lets another writer in first, and one in this many is its writer's last.
const WRITES_TO_A_RACE: u8 = 6;
const WRITES_TO_A_KILL: u8 = 60;

type Job = dyn Fn(Arc<dyn Blobs>, &[String]) -> Result<()> + Send + Sync;

pub struct Chaos {
    blobs: Arc<dyn Blobs>,
    job: Box<Job>,
    state: Mutex<State>,
}

struct State {
    random: Rng,
    waiting: Vec<Vec<String>>,
    races: usize,
    kills: usize,
}

impl Chaos {
    /// Does `job` for each list of files until it has once succeeded. Gives the races lost, and the kills.
    pub fn play(
        blobs: Arc<dyn Blobs>,
        random: Rng,
        waiting: Vec<Vec<String>>,
        job: impl Fn(Arc<dyn Blobs>, &[String]) -> Result<()> + Send + Sync + 'static,
    ) -> [usize; 2] {
        let state = Mutex::new(State { random, waiting, races: 0, kills: 0 });
        let chaos = Arc::new(Chaos { blobs, job: Box::new(job), state });
        while chaos.run_next() {}
        let state = lock(&chaos.state);
        [state.races, state.kills]
    }

    fn run_next(self: &Arc<Chaos>) -> bool {
        let Some(files) = lock(&self.state).waiting.pop() else { return false };
        let writer = Arc::new(Writer { chaos: self.clone(), is_dead: AtomicBool::new(false) });
        let result = (self.job)(writer.clone(), &files);
        if writer.is_dead.load(Ordering::SeqCst) {
            let mut state = lock(&self.state);
            state.kills += 1;
            state.waiting.insert(0, files);
        } else {
            result.unwrap();
        }
        true
    }

    fn one_in(&self, times: u8) -> bool {
        lock(&self.state).random.u8(..times) == 0
    }
}

struct Writer {
    chaos: Arc<Chaos>,
    is_dead: AtomicBool,
}

impl Writer {
    fn alive(&self) -> Result<&dyn Blobs> {
        ensure!(!self.is_dead.load(Ordering::SeqCst), "killed");
        Ok(&*self.chaos.blobs)
    }

    fn write<T>(&self, write: impl FnOnce(&dyn Blobs) -> Result<T>) -> Result<T> {
        if self.alive().is_ok() && self.chaos.one_in(WRITES_TO_A_RACE) {
            self.chaos.run_next();
        }
        let risk = || self.is_dead.fetch_or(self.chaos.one_in(2 * WRITES_TO_A_KILL), Ordering::SeqCst);
        risk();
        let written = write(self.alive()?);
        risk();
        self.alive().and(written)
    }
}

impl Blobs for Writer {
    fn locate(&self, key: &str) -> String {
        key.to_owned()
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.alive()?.list(prefix)
    }

    fn get(&self, key: &str) -> Result<Option<(Bytes, String)>> {
        self.alive()?.get(key)
    }

    fn put(&self, key: &str, content: Bytes, expect: Expect) -> Result<Put> {
        let put = self.write(|blobs| blobs.put(key, content, expect))?;
        lock(&self.chaos.state).races += usize::from(put == Put::LostRace);
        Ok(put)
    }

    fn delete(&self, key: &str) -> Result<()> {
        self.write(|blobs| blobs.delete(key))
    }
}
