//! Runs the real binary in scratch folders. Nothing here needs a server; `tests/system` has what does.

mod cases;
mod causes;
mod commands;
mod counts;
mod detection;
mod excuses;
mod figures;
mod ingest;
mod inputs;
mod kubernetes;
mod lean;
mod life;
mod losses;
mod minutes;
mod mutes;
mod providers;
mod redaction;
mod store;
mod support;
mod world;
