//! A cache of nested text that was taken apart lately. An export repeats each identity in every row of its session,
//! and taking the identity apart is most of the work of reading a row.

use std::cell::RefCell;
use std::ops::RangeInclusive;

/// Shorter text is read as fast as it is looked up, and longer text is a payload that will not come again.
pub const LENGTHS: RangeInclusive<usize> = 48..=2048;
/// More than the sessions that are at work at a time in most accounts.
const SLOTS: usize = 1024;

/// A result, with the key and text that it was worked out from.
#[derive(Default)]
struct Slot<T> {
    key: String,
    text: String,
    name_id: usize,
    result: T,
}

/// Each text has one slot, which it takes from whatever was there. So a miss allocates nothing.
pub struct Recent<T>(RefCell<Vec<Slot<T>>>);

impl<T: Default> Recent<T> {
    pub fn new() -> Recent<T> {
        Recent(RefCell::new((0..SLOTS).map(|_| Slot::default()).collect()))
    }

    /// Calls `look` with the cached result for `text` under `key`. On a miss, `work_out` first overwrites the slot's
    /// old result; it must not use this cache. `name_id` tells apart the meanings of one key.
    pub fn with<R>(
        &self,
        name_id: usize,
        key: &str,
        text: &str,
        work_out: impl FnOnce(&mut T),
        look: impl FnOnce(&T) -> R,
    ) -> R {
        let slot = &mut self.0.borrow_mut()[xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as usize % SLOTS];
        if slot.name_id != name_id || slot.text != text || slot.key != key {
            work_out(&mut slot.result);
            slot.name_id = name_id;
            key.clone_into(&mut slot.key);
            text.clone_into(&mut slot.text);
        }
        look(&slot.result)
    }
}
