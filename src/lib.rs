//! apihog tells who is burning a cloud account's API calls, and whether that is a bug.
//!
//! The stable interface is the command line, its JSON and the store. The library offers only [`main`].
//! `docs/architecture.md` is the tour of the modules; each imports only from those listed after it.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::print_stdout))]

mod cli;

mod job;

mod notify;

mod ingest;
mod report;

mod aggregate;

mod read;

mod figures;

mod detect;

mod capacity;

mod traffic;

mod series;
mod waste;

mod caller;
mod format;
mod source;
mod store;

mod allocator;
mod blob;
mod redact;
mod threads;
mod words;

mod model;

pub use cli::main;
