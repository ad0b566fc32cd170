//! Results that a long-running process keeps for as long as it goes on asking for them.

use std::hash::Hash;
use std::sync::Mutex;

use super::{Map, lock};

/// Each result, and whether it has been asked for since the last clearing.
pub struct Memo<K, V>(Mutex<Map<K, (V, bool)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Memo(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        let mut kept = lock(&self.0);
        let (value, is_used) = kept.get_mut(key)?;
        *is_used = true;
        Some(value.clone())
    }

    pub fn keep(&self, key: K, value: &V) {
        lock(&self.0).insert(key, (value.clone(), true));
    }

    /// Drops each result that has not been used since this was last called, and marks the rest as unused.
    pub fn evict_unused_from_caches(&self) {
        lock(&self.0).retain(|_, (_, is_used)| std::mem::take(is_used));
    }
}
