//! A cache of nested text that was parsed lately. An export repeats each identity in every row of its session,
//! and parsing the identity is most of the work of reading a row.

use std::cell::RefCell;
use std::ops::RangeInclusive;

/// Shorter text is read as fast as it is looked up, and longer text is a payload that will not come again.
pub const LENGTHS: RangeInclusive<usize> = 48..=2048;
/// More than the sessions that are active at once in most accounts.
const SLOTS: usize = 1024;

/// A result, with the key and text that it was computed from.
#[derive(Default)]
struct Slot<T> {
    key: String,
    text: String,
    name_id: usize,
    result: T,
}

/// Each text has one slot, which it takes from whatever was there. So a miss allocates nothing.
pub struct RecentCache<T>(RefCell<Vec<Slot<T>>>);

impl<T: Default> RecentCache<T> {
    pub fn new() -> RecentCache<T> {
        RecentCache(RefCell::new((0..SLOTS).map(|_| Slot::default()).collect()))
    }

    /// Calls `visit` with the cached result for `text` under `key`. On a miss, `compute` first overwrites the slot's
    /// old result; it must not use this cache. `name_id` tells apart the meanings of one key.
    pub fn with<R>(
        &self,
        name_id: usize,
        key: &str,
        text: &str,
        compute: impl FnOnce(&mut T),
        visit: impl FnOnce(&T) -> R,
    ) -> R {
        let slot = &mut self.0.borrow_mut()[xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as usize % SLOTS];
        if slot.name_id != name_id || slot.text != text || slot.key != key {
            compute(&mut slot.result);
            slot.name_id = name_id;
            key.clone_into(&mut slot.key);
            text.clone_into(&mut slot.text);
        }
        visit(&slot.result)
    }
}
