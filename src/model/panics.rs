//! For libraries that panic on bad input, as Parquet's reader and polars do.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};

/// Counted for the process, since such a library may panic on a thread of its own.
static EXPECTING: AtomicUsize = AtomicUsize::new(0);

/// Runs `work`, and turns a panic into an error without printing it.
/// After a panic, nothing that `work` changed may be used.
pub fn catch_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIETEN: Once = Once::new();
    // The hook is installed once, and prints panics only while no `catch_panics` is under way.
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if EXPECTING.load(Ordering::SeqCst) == 0 {
                usual(info)
            }
        }));
    });
    EXPECTING.fetch_add(1, Ordering::SeqCst);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    EXPECTING.fetch_sub(1, Ordering::SeqCst);
    result.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        Err(anyhow!("{}", text.unwrap_or("it could not be handled")))
    })
}
