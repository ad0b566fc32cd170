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
mod life;
mod minutes;
mod mutes;
mod store;
mod support;
mod world;
