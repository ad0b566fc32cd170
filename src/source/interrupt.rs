//! Ctrl-C and SIGTERM. They end the process at once, unless a [`SignalGuard`] has something to finish first.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::model::lock;

/// How often a sleeping thread checks for a signal.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a service that is asked to stop may take to finish what it is doing.
const GRACE: Duration = Duration::from_secs(5);

/// The user or a scheduler asked the process to stop.
#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

struct Flags {
    /// Whether a signal ends the process. A [`SignalGuard`] clears it. Any signal sets it again, so that a second
    /// Ctrl-C ends the process at once.
    is_fatal: Arc<AtomicBool>,
    was_received: Arc<AtomicBool>,
}

static FLAGS: OnceLock<Flags> = OnceLock::new();

/// Installs the signal handlers on the first call, and gives their flags. That call decides whether a fatal signal
/// exits with `exit_code`, or kills the process as it would with no handler.
///
/// Errors from registering are ignored: a signal with no handler still ends the process, though without waiting for a
/// [`SignalGuard`].
fn install_handlers_once(exit_code: Option<i32>) -> &'static Flags {
    FLAGS.get_or_init(|| {
        let is_fatal = Arc::new(AtomicBool::new(true));
        let was_received = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            // A signal's handlers run in the order of registration. The first ends the process if `is_fatal` is set.
            match exit_code {
                Some(code) => flag::register_conditional_shutdown(signal, code, is_fatal.clone()).ok(),
                None => flag::register_conditional_default(signal, is_fatal.clone()).ok(),
            };
            // These run only if a `SignalGuard` had cleared `is_fatal`. Setting it again makes the next signal fatal.
            flag::register(signal, is_fatal.clone()).ok();
            flag::register(signal, was_received.clone()).ok();
        }
        Flags { is_fatal, was_received }
    })
}

/// Makes a signal end the process with exit code 0, at most [`GRACE`] later. That is a service's usual end.
pub fn exit_zero_on_signal() {
    let exit_code = 0;
    install_handlers_once(Some(exit_code));
    std::thread::spawn(move || {
        wait_for_signal();
        std::thread::sleep(GRACE);
        std::process::exit(exit_code);
    });
}

fn wait_for_signal() {
    sleep_unless_interrupted(Duration::MAX).ok();
}

/// Fails if a signal has come, and was deferred so that work could be finished.
pub fn check() -> Result<(), Interrupted> {
    if FLAGS.get().is_some_and(|it| it.was_received.load(Ordering::SeqCst)) { Err(Interrupted) } else { Ok(()) }
}

/// Sleeps for `length`, but wakes early and fails if a signal comes.
pub fn sleep_unless_interrupted(length: Duration) -> Result<(), Interrupted> {
    let began = Instant::now();
    while check().is_ok() && began.elapsed() < length {
        std::thread::sleep(POLL_INTERVAL.min(length.saturating_sub(began.elapsed())));
    }
    check()
}

/// How many guards are alive.
static GUARDS: Mutex<usize> = Mutex::new(0);

/// While any lives, a signal only makes [`check`] fail.
pub struct SignalGuard(());

impl SignalGuard {
    pub fn start() -> SignalGuard {
        let mut alive = lock(&GUARDS);
        *alive += 1;
        install_handlers_once(None).is_fatal.store(false, Ordering::SeqCst);
        SignalGuard(())
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        let mut alive = lock(&GUARDS);
        *alive -= 1;
        // Once the last guard is gone, a signal ends the process again.
        if *alive == 0 {
            install_handlers_once(None).is_fatal.store(true, Ordering::SeqCst);
        }
    }
}
