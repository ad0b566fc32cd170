//! Runs the real binary in scratch folders. Nothing here needs a server; `tests/system` has what does.

mod cases;
mod commands;
mod counts;
mod detection;
mod ingest;
mod inputs;
mod kubernetes;
mod store;
mod support;
mod verdicts;
mod world;
