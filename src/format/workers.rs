//! Shares one big input between threads, and adds up what they find.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use super::collector::{CallCollector, Hints, ReadSummary, Sink};
use super::decode::InflationMeter;
use super::intake::Intake;
use crate::model::lock;

type Task<'a> = &'a mut dyn FnMut(&mut Intake);

/// Runs the tasks of one input on idle threads, or on this one when there are none.
pub struct Workers<'scope, 'env> {
    pub hints: Hints<'env>,
    scope: &'scope rayon::Scope<'env>,
    run: &'env (dyn Fn(Task) + Sync),
    in_flight: &'env AtomicUsize,
}

impl<'env> Workers<'_, 'env> {
    /// Runs `work`, which starts a task for each piece of the input. Waits for them all, and merges their summaries.
    pub fn run_all(sink: &impl Sink, meter: &InflationMeter, work: impl FnOnce(&Workers)) -> ReadSummary {
        let hints = sink.hints();
        let interpretation = OnceLock::new();
        let total = Mutex::new(ReadSummary::default());
        let run = |task: Task| {
            sink.with_handler(&mut |handler| {
                let mut intake = Intake::new(CallCollector::new(hints, handler), &interpretation, meter);
                task(&mut intake);
                let summary = intake.finish().finish(sink);
                lock(&total).merge(summary);
            })
        };
        let in_flight = AtomicUsize::new(0);
        rayon::in_place_scope(|scope| work(&Workers { hints, scope, run: &run, in_flight: &in_flight }));
        let mut summary = std::mem::take(&mut *lock(&total));
        summary.close();
        summary
    }

    /// Runs `task` on this thread, at once.
    pub fn run_here(&self, mut task: impl FnMut(&mut Intake)) {
        (self.run)(&mut task);
    }

    /// Hands `task` to another thread, or runs it here if all are busy.
    pub fn spawn(&self, mut task: impl FnMut(&mut Intake) + Send + 'env) {
        let run = self.run;
        let in_flight = self.in_flight;
        if in_flight.load(Ordering::Relaxed) > rayon::current_num_threads() {
            return run(&mut task);
        }
        in_flight.fetch_add(1, Ordering::Relaxed);
        self.scope.spawn(move |_| {
            run(&mut task);
            in_flight.fetch_sub(1, Ordering::Relaxed);
        });
    }
}
