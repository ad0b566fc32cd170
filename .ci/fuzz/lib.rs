//! What the fuzz targets call. Each must return for any input, and checks what it can of the result.
//!
//! The parsers' sources are compiled in directly, so that the library need not expose them and polars is not built.

#![allow(dead_code, unused_imports)]

#[path = "../../src/caller/agents.rs"]
mod agents;
#[path = "../../src/format/mod.rs"]
mod format;
#[path = "../../src/caller/known.rs"]
mod known;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/words.rs"]
mod words;

use crate::agents::Agent;
use crate::format::json::Tape;
use crate::format::structs;
use crate::format::{CallHandler, Content, Hints, Sink};

pub fn printed_struct(text: &str) {
    for (key, value) in structs::split(text).into_iter().flatten() {
        assert!(text.contains(key) && value.len() < text.len());
        structs::split(&value);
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

/// Recognises and reads a whole input, which may be an archive or Parquet.
pub fn input(bytes: &[u8]) {
    struct Nowhere;
    impl Sink for Nowhere {
        fn hints(&self) -> Hints<'_> {
            Hints::default()
        }

        fn with_handler(&self, work: &mut dyn FnMut(CallHandler)) {
            work(&mut |_| ());
        }

        fn take_counts(&self, _: model::Provider, _: &model::Batch<model::CountRow>) {}

        fn discard(self) {}
    }
    let files = format::read(Content { bytes: Box::new(bytes), file: None }, &|_| Nowhere);
    assert!(!files.is_empty());
    for (_, reading) in files {
        assert!(reading.problems.len() as u64 <= reading.rejected);
    }
}
