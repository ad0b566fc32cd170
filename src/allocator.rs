//! What glibc does with freed memory. Left alone, it hands an ingest's buffers back only to fault them in again, and lets a
//! watch hold two or three times what it uses.

pub use system::{keep_buffers, limit_cached_memory, release_free_memory};

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod system {
    use std::ffi::c_int;

    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    const LARGE_BUFFER: c_int = 1 << 20;
    /// Merging an hour of a busy account takes about this much.
    const HOUR_OF_CALLS: c_int = 16 << 20;

    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        safe fn malloc_trim(pad: usize) -> c_int;
    }

    /// From now on, the memory of one hour's calls is there for the next.
    pub fn keep_buffers() {
        mallopt(M_MMAP_THRESHOLD, HOUR_OF_CALLS / 2);
        mallopt(M_TRIM_THRESHOLD, HOUR_OF_CALLS);
    }

    /// From now on, a large buffer goes back to the system as soon as it is freed.
    pub fn limit_cached_memory() {
        mallopt(M_MMAP_THRESHOLD, LARGE_BUFFER);
        mallopt(M_TRIM_THRESHOLD, LARGE_BUFFER);
    }

    pub fn release_free_memory() {
        malloc_trim(0);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod system {
    pub fn keep_buffers() {}

    pub fn limit_cached_memory() {}

    pub fn release_free_memory() {}
}
