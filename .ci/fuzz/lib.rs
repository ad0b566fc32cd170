//! What the fuzz targets call. Each must return for any input, and checks what it can of the result.
//!
//! The parsers' sources are compiled in directly, so that the library need not expose them and polars is not built.

#![allow(dead_code, unused_imports)]

#[path = "../../src/caller/agents.rs"]
mod agents;
#[path = "../../src/format/mod.rs"]
mod format;
#[path = "../../src/model/mod.rs"]
mod model;

use crate::agents::Agent;
use crate::format::json::Tape;
use crate::format::table::athena_struct;
use crate::format::{Origin, Receiver, Sink};

pub fn athena_struct(text: &str) {
    for (key, value) in athena_struct::members(text) {
        assert!(text.contains(key) && text.contains(value));
        athena_struct::member(value, "arn");
    }
}

pub fn user_agent(text: &str) {
    let agent = Agent::parse(text);
    assert!(agent.label().starts_with(&agent.name));
}

/// The JSON checker must agree with serde_json on every object and array.
pub fn json(text: &str) {
    let valid = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    if text.starts_with(['{', '[']) && text.matches(['{', '[']).count() < 100 && !text.contains('\x0c') {
        assert_eq!(Tape::default().parse_whole(text).is_some(), valid);
    }
}

/// Recognises and reads a whole input.
pub fn input(bytes: &[u8]) {
    struct Nowhere;
    impl Sink for Nowhere {
        fn lend(&self, work: &mut dyn FnMut(Receiver)) {
            work(&mut |_| ());
        }

        fn take_counts(&self, _: &model::Batch) {}
    }
    let reading = format::read(Box::new(bytes), &Origin::default(), &Nowhere);
    assert!(reading.problems.len() as u64 <= reading.rejected);
}
