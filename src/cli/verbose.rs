//! `--verbose`: what a run is doing, a line for each step, on stderr.

use std::io::{self, Write};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::redact::Redactor;
use crate::report::escape;

/// Redacts and escapes what goes to stderr. Each write must be one whole line.
struct RedactedStderr {
    redactor: Redactor,
}

impl Write for RedactedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = escape::plain(&self.redactor.apply(String::from_utf8_lossy(line).trim_end()));
        // If stderr is closed there is nobody to tell.
        writeln!(io::stderr(), "{text}").ok();
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Only apihog's own steps are shown: the AWS SDK's would include requests and their signatures.
pub fn show_steps(redactor: Redactor) {
    let lines = tracing_subscriber::fmt::layer().with_timer(tracing_subscriber::fmt::time::uptime()).with_level(false);
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let make_writer = move || RedactedStderr { redactor: redactor.clone() };
    tracing_subscriber::registry().with(lines.with_writer(make_writer)).with(own).init();
}
