//! A cache of the requests that a thread has read lately. Most calls repeat an earlier request, and parsing one costs
//! a third as much as all the rest of its record.

use std::cell::RefCell;
use std::rc::Rc;

use xxhash_rust::xxh3::xxh3_64;

use super::hash::RequestHash;
use super::summary::RequestSummary;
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
pub struct CachedRequest {
    pub hash: Option<RequestHash>,
    pub summary: Rc<RequestSummary>,
}

/// Between two uses, megabytes of logs push a request out of the processor's cache. In a table of our own, its slot
/// can be prefetched while the rest of the record is read.
struct RequestCache {
    /// Each request by a hash of its text, in the first free slot from where that points.
    slots: Box<[Option<(u64, CachedRequest)>]>,
    filled: usize,
    /// Each distinct summary, once. Their hashes have been taken out, or few would be equal.
    summaries: Set<Rc<RequestSummary>>,
}

thread_local!(static CACHE: RefCell<RequestCache> = RefCell::new(RequestCache::new()));

/// A request that is about to be read.
#[derive(Clone, Copy)]
pub struct PrefetchedRequest<'a> {
    pub request: Node<'a>,
    /// The hash of the request's text. `None` if the request is not to be cached.
    key: Option<u64>,
}

/// Hashes the request's text and prefetches its slot in the cache, so that [`PrefetchedRequest::read`] need not
/// wait for memory. `request` must be a value directly inside `record`.
pub fn prefetch<'a>(record: Node, request: Node<'a>) -> PrefetchedRequest<'a> {
    let key = record.source_of(request).filter(|source| source.len() <= LONGEST_KEPT).map(xxh3_64);
    #[cfg(target_arch = "x86_64")]
    if let Some(key) = key {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        let slot = CACHE.with_borrow(|cache| std::ptr::from_ref(&cache.slots[key as usize % SLOTS]));
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that the program can see.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(slot.cast()) };
    }
    PrefetchedRequest { request, key }
}

impl PrefetchedRequest<'_> {
    /// What is kept of the request, from the cache if the same text was seen lately.
    pub fn read(self) -> CachedRequest {
        match self.key {
            Some(key) => CACHE.with_borrow_mut(|cache| cache.find_or_add(key, self.request)),
            None => {
                let (hash, summary) = parse(self.request);
                CachedRequest { hash, summary: Rc::new(summary) }
            }
        }
    }
}

/// Parses a request, and gives its hash apart from the rest, which many requests have in common.
fn parse(request: Node) -> (Option<RequestHash>, RequestSummary) {
    let mut summary = RequestSummary::of(Value::Json(request));
    (summary.parameters.hash.take(), summary)
}

impl RequestCache {
    fn new() -> RequestCache {
        RequestCache { slots: vec![None; SLOTS].into(), filled: 0, summaries: Set::default() }
    }

    /// The cached request whose text has the hash `key`. On a miss, parses and adds it, and empties the table if that
    /// makes it too full.
    fn find_or_add(&mut self, key: u64, request: Node) -> CachedRequest {
        let mut slot = key as usize % SLOTS;
        while let Some((other, cached)) = &self.slots[slot] {
            if *other == key {
                return cached.clone();
            }
            slot = (slot + 1) % SLOTS;
        }
        let cached = self.parse_and_intern(request);
        self.slots[slot] = Some((key, cached.clone()));
        self.filled += 1;
        if self.filled > MOST_KEPT {
            *self = RequestCache::new();
        }
        cached
    }

    /// Parses a request. Requests whose summaries are equal, once the hash is taken out, share one allocation.
    #[inline(never)]
    fn parse_and_intern(&mut self, request: Node) -> CachedRequest {
        let (hash, summary) = parse(request);
        if let Some(shared) = self.summaries.get(&summary) {
            return CachedRequest { hash, summary: Rc::clone(shared) };
        }
        let shared = Rc::new(summary);
        self.summaries.insert(Rc::clone(&shared));
        CachedRequest { hash, summary: shared }
    }
}
