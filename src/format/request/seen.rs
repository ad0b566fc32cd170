//! The requests that a thread has read lately. Most calls ask what an earlier one did, and taking a request apart costs
//! a third as much as all the rest of its record.

use std::cell::RefCell;
use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64;

use super::asked::Asked;
use super::hash::RequestHash;
use crate::format::json::Node;
use crate::format::value::Value;
use crate::model::Set;

/// These take half a megabyte. When too many are in use all are emptied, which costs less than choosing some.
const SLOTS: usize = 1 << 14;
const MOST_KEPT: usize = SLOTS * 2 / 3;
/// A longer request is a payload that will not come again.
const LONGEST_KEPT: usize = 1024;

/// A request's hash, and the rest of what is kept of it. Many requests share that rest, so it stays in the
/// processor's cache.
#[derive(Clone)]
pub struct SeenRequest {
    pub hash: Option<RequestHash>,
    pub without_hash: Rc<Asked>,
}

/// Between two uses, megabytes of logs push a request out of the processor's cache. In a table of our own, its slot
/// can be prefetched while the rest of the record is read.
struct Seen {
    /// Each request by a hash of its text, in the first free slot from where that points.
    slots: Box<[Option<(u64, SeenRequest)>]>,
    taken: usize,
    without_hashes: Set<Rc<Asked>>,
}

thread_local!(static SEEN: RefCell<Seen> = RefCell::new(Seen::new()));

/// A request that is about to be read.
#[derive(Clone, Copy)]
pub struct Announced<'a> {
    pub request: Node<'a>,
    /// The hash of the request's text. `None` if the request is not to be cached.
    key: Option<u64>,
}

/// Hashes the request's text and prefetches its slot in the cache, so that [`Announced::read`] need not wait for
/// memory. `request` must be a value directly inside `record`.
pub fn announce<'a>(record: Node, request: Node<'a>) -> Announced<'a> {
    let key = record.source_of(request).filter(|source| source.len() <= LONGEST_KEPT).map(xxh3_64);
    #[cfg(target_arch = "x86_64")]
    if let Some(key) = key {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let slot = SEEN.with_borrow(|seen| std::ptr::from_ref(&seen.slots[key as usize % SLOTS]));
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that the program can see.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(slot.cast()) };
    }
    Announced { request, key }
}

impl Announced<'_> {
    /// What is kept of the request, from the cache if the same text was seen lately.
    pub fn read(self) -> SeenRequest {
        match self.key {
            Some(key) => SEEN.with_borrow_mut(|seen| seen.find_or_add(key, self.request)),
            None => {
                let (hash, asked) = take_apart(self.request);
                SeenRequest { hash, without_hash: Rc::new(asked) }
            }
        }
    }
}

/// Parses a request, and gives its hash apart from the rest, which many requests have in common.
fn take_apart(request: Node) -> (Option<RequestHash>, Asked) {
    let mut asked = Asked::of(Value::Json(request));
    (asked.parameters.hash.take(), asked)
}

impl Seen {
    fn new() -> Seen {
        Seen { slots: vec![None; SLOTS].into(), taken: 0, without_hashes: Set::default() }
    }

    /// The cached request whose text has the hash `key`. On a miss, parses and adds it, and empties the table if that
    /// makes it too full.
    fn find_or_add(&mut self, key: u64, request: Node) -> SeenRequest {
        let mut slot = key as usize % SLOTS;
        while let Some((other, seen)) = &self.slots[slot] {
            if *other == key {
                return seen.clone();
            }
            slot = (slot + 1) % SLOTS;
        }
        let seen = self.take_apart_and_share(request);
        self.slots[slot] = Some((key, seen.clone()));
        self.taken += 1;
        if self.taken > MOST_KEPT {
            *self = Seen::new();
        }
        seen
    }

    /// Parses a request. Its outline and names share one allocation with every request that has the same.
    #[inline(never)]
    fn take_apart_and_share(&mut self, request: Node) -> SeenRequest {
        let (hash, asked) = take_apart(request);
        if let Some(shared) = self.without_hashes.get(&asked) {
            return SeenRequest { hash, without_hash: Rc::clone(shared) };
        }
        let without_hash = Rc::new(asked);
        self.without_hashes.insert(Rc::clone(&without_hash));
        SeenRequest { hash, without_hash }
    }
}
