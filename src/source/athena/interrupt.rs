//! Hears Ctrl-C and SIGTERM while a query runs, so that it can be cancelled. At any other time they end the process.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

const GLANCE: Duration = Duration::from_millis(50);

/// The user or a scheduler asked the process to stop.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// Whether a signal has its usual effect. The first one sets it, so that a second is not kept waiting.
static IS_FATAL: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let is_fatal = Arc::new(AtomicBool::new(true));
    for signal in [SIGINT, SIGTERM] {
        // Without a handler the signal still ends the process, and only the cancelling is lost.
        flag::register_conditional_default(signal, is_fatal.clone()).ok();
        flag::register(signal, is_fatal.clone()).ok();
    }
    is_fatal
});

pub struct Listener(());

impl Listener {
    pub fn start() -> Listener {
        IS_FATAL.store(false, Ordering::SeqCst);
        Listener(())
    }

    pub fn check(&self) -> Result<(), Interrupted> {
        if IS_FATAL.load(Ordering::SeqCst) { Err(Interrupted) } else { Ok(()) }
    }

    pub fn sleep(&self, length: Duration) -> Result<(), Interrupted> {
        let began = Instant::now();
        while began.elapsed() < length {
            self.check()?;
            std::thread::sleep(GLANCE);
        }
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        IS_FATAL.store(true, Ordering::SeqCst);
    }
}
