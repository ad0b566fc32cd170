//! Threads for work that waits on the network.

use std::sync::LazyLock;

use anyhow::Result;

const DOWNLOADS: usize = 16;
/// The SDK's futures are large in an unoptimised build.
const STACK: usize = 16 << 20;

/// As [`with_network_threads`] if the work is `remote`. Otherwise it simply runs `work`.
pub fn with_threads_for<T: Send>(remote: bool, work: impl FnOnce() -> T + Send) -> T {
    if remote { with_network_threads(work) } else { work() }
}

/// Runs `work` where parallel iterators have enough threads to hide the network's delays.
pub fn with_network_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        let threads = std::thread::available_parallelism().map_or(DOWNLOADS, |cores| cores.get().max(DOWNLOADS));
        rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK).build().ok()
    });
    match POOL.as_ref() {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// Does `work` for every item at the same time, each on a thread of its own, so that none waits for another's deadline.
pub fn at_once<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for item in items {
            threads.push(std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || work(item))?);
        }
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
