//! Shares one big input between threads, and adds up what they find.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use super::collector::{CallCollector, Hints, ReadSummary, Sink};
use super::decode::InflationMeter;
use super::intake::Intake;
use super::interpretation::{Interpretation, InterpretationError};
use crate::model::lock;

type Task<'a> = &'a mut dyn FnMut(&mut Intake);

/// What all the tasks of one input share.
struct SharedState<'a, S> {
    sink: &'a S,
    hints: Hints<'a>,
    meter: &'a InflationMeter,
    interpretation: OnceLock<Result<Interpretation, InterpretationError>>,
    /// The summaries of the finished tasks, merged.
    total: Mutex<ReadSummary>,
}

impl<S: Sink> SharedState<'_, S> {
    /// Runs `task` with an intake of its own, and adds what it read to the total.
    fn run_task(&self, task: Task) {
        self.sink.with_handler(&mut |handler| {
            let mut intake = Intake::new(CallCollector::new(self.hints, handler), &self.interpretation, self.meter);
            task(&mut intake);
            let summary = intake.into_collector().into_summary(self.sink);
            lock(&self.total).merge(summary);
        })
    }
}

/// Runs the tasks of one input on idle threads, or on this one when there are none.
pub struct Workers<'scope, 'env> {
    pub hints: Hints<'env>,
    scope: &'scope rayon::Scope<'env>,
    run: &'env (dyn Fn(Task) + Sync),
    /// How many tasks were handed to other threads and have not finished.
    unfinished_tasks: &'env AtomicUsize,
}

impl<'env> Workers<'_, 'env> {
    /// Runs `work`, which starts a task for each piece of the input. Waits for them all, and merges their summaries.
    pub fn run_all(sink: &impl Sink, meter: &InflationMeter, work: impl FnOnce(&Workers)) -> ReadSummary {
        let hints = sink.hints();
        let shared = SharedState { sink, hints, meter, interpretation: OnceLock::new(), total: Mutex::default() };
        let run = |task: Task| shared.run_task(task);
        let unfinished_tasks = AtomicUsize::new(0);
        rayon::in_place_scope(|scope| work(&Workers { hints, scope, run: &run, unfinished_tasks: &unfinished_tasks }));
        let mut summary = std::mem::take(&mut *lock(&shared.total));
        summary.draw_conclusions();
        summary
    }

    /// Runs `task` on this thread, at once.
    pub fn run_here(&self, mut task: impl FnMut(&mut Intake)) {
        (self.run)(&mut task);
    }

    /// Hands `task` to another thread, or runs it here if all are busy.
    pub fn spawn(&self, mut task: impl FnMut(&mut Intake) + Send + 'env) {
        let run = self.run;
        let unfinished_tasks = self.unfinished_tasks;
        if unfinished_tasks.load(Ordering::Relaxed) > rayon::current_num_threads() {
            return run(&mut task);
        }
        unfinished_tasks.fetch_add(1, Ordering::Relaxed);
        self.scope.spawn(move |_| {
            run(&mut task);
            unfinished_tasks.fetch_sub(1, Ordering::Relaxed);
        });
    }
}
