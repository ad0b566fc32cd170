//! The calls of one label set in one span of time.

use super::{Amounts, SECOND, Sym, Time, Window, to_micros, to_seconds};

#[derive(Clone, Copy, Debug)]
pub struct Fact {
    pub time: Time,
    /// How many seconds the calls were counted over. Zero for an event.
    pub length: u32,
    pub label_set: u32,
    pub calls: u64,
    /// How many members it stands for, if its label set does not name one.
    pub folded: u32,
    /// The server's time, or zero. Seven digits are enough for it, and keep a fact at 32 bytes.
    pub seconds: f32,
}

impl Fact {
    pub fn new(span: Window, label_set: u32, amounts: Amounts) -> Fact {
        Fact {
            time: span.start,
            length: (span.length() as u64).div_ceil(SECOND as u64) as u32,
            label_set,
            calls: amounts.calls,
            folded: amounts.folded,
            seconds: to_seconds(amounts.micros) as f32,
        }
    }

    /// The time that the calls were counted over. A single call has no length, and is given one microsecond.
    pub fn span(&self) -> Window {
        Window::starting(self.time, (i64::from(self.length) * SECOND).max(1))
    }

    /// The server's time. Zero where the log does not say.
    pub fn micros(&self) -> u64 {
        to_micros(self.seconds.into())
    }

    pub fn absorb(&mut self, other: &Fact) {
        self.calls += other.calls;
        self.folded += other.folded;
        self.seconds += other.seconds;
    }

    /// The same calls, under another number of their label set.
    pub fn renumbered(&self, label_set: u32) -> Fact {
        Fact { label_set, ..*self }
    }
}

/// The calls of one label set that have one outline, in an hour or in the part of it that was asked for.
#[derive(Clone, Copy, Debug)]
pub struct RequestFact {
    pub span: Window,
    pub label_set: u32,
    pub request: Sym,
    pub amounts: Amounts,
}

impl RequestFact {
    /// For a fact whose requests are not known: it has an empty outline, and only its number of calls.
    pub fn of_count(fact: &Fact) -> RequestFact {
        RequestFact { span: fact.span(), label_set: fact.label_set, request: 0, amounts: Amounts::of_calls(fact.calls) }
    }
}
