//! A cache of nested text that was parsed lately. An export repeats each identity in every row of its session,
//! and parsing the identity is most of the work of reading a row.

use std::cell::{RefCell, RefMut};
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
    meaning_id: usize,
    result: T,
}

/// Each text has one slot, which it takes from whatever was there. So a miss allocates nothing.
pub struct RecentCache<T>(RefCell<Vec<Slot<T>>>);

impl<T: Default> RecentCache<T> {
    pub fn new() -> RecentCache<T> {
        RecentCache(RefCell::new((0..SLOTS).map(|_| Slot::default()).collect()))
    }

    /// The cached result for `text` under `key`. On a miss, `compute` first overwrites the slot's old result. The cache
    /// must not be used by `compute`, or while the result is held.
    ///
    /// `meaning_id` identifies what `key` was taken to mean. The key's text is not enough, since the meaning of a
    /// flattened key such as `detail.userIdentity` depends on the record's other keys.
    pub fn get_or_compute(
        &self,
        meaning_id: usize,
        key: &str,
        text: &str,
        compute: impl FnOnce(&mut T),
    ) -> RefMut<'_, T> {
        let index = xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as usize % SLOTS;
        let mut slots = self.0.borrow_mut();
        let slot = &mut slots[index];
        if slot.meaning_id != meaning_id || slot.text != text || slot.key != key {
            compute(&mut slot.result);
            slot.meaning_id = meaning_id;
            key.clone_into(&mut slot.key);
            text.clone_into(&mut slot.text);
        }
        RefMut::map(slots, |slots| &mut slots[index].result)
    }
}
