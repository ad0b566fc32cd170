//! Shares one big input between threads, and adds up what they find.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use super::collector::{CallCollector, Hints, Reading, Sink};
use super::decode::Meter;
use super::intake::Intake;
use crate::model::lock;

type Piece<'a> = &'a mut dyn FnMut(&mut Intake);

/// Runs pieces of one input on idle threads, or on this one when there are none.
pub struct Workers<'scope, 'env> {
    pub hints: Hints<'env>,
    scope: &'scope rayon::Scope<'env>,
    run: &'env (dyn Fn(Piece) + Sync),
    handed_out: &'env AtomicUsize,
}

impl<'env> Workers<'_, 'env> {
    /// Runs `work`, which hands out pieces of the input. Waits for them all, and merges what each one read.
    pub fn assemble(sink: &impl Sink, meter: &Meter, work: impl FnOnce(&Workers)) -> Reading {
        let hints = sink.hints();
        let interpretation = OnceLock::new();
        let total = Mutex::new(Reading::default());
        let run = |piece: Piece| {
            sink.lend(&mut |receiver| {
                let mut intake = Intake::new(CallCollector::new(hints, receiver), &interpretation, meter);
                piece(&mut intake);
                let reading = intake.finish().finish(sink);
                lock(&total).absorb(reading);
            })
        };
        let handed_out = AtomicUsize::new(0);
        rayon::in_place_scope(|scope| work(&Workers { hints, scope, run: &run, handed_out: &handed_out }));
        let mut reading = std::mem::take(&mut *lock(&total));
        reading.close();
        reading
    }

    /// Runs `piece` on this thread, at once.
    pub fn here(&self, mut piece: impl FnMut(&mut Intake)) {
        (self.run)(&mut piece);
    }

    /// Hands `piece` to another thread, or runs it here if all are busy.
    pub fn anywhere(&self, mut piece: impl FnMut(&mut Intake) + Send + 'env) {
        let run = self.run;
        let handed_out = self.handed_out;
        if handed_out.load(Ordering::Relaxed) > rayon::current_num_threads() {
            return run(&mut piece);
        }
        handed_out.fetch_add(1, Ordering::Relaxed);
        self.scope.spawn(move |_| {
            run(&mut piece);
            handed_out.fetch_sub(1, Ordering::Relaxed);
        });
    }
}
