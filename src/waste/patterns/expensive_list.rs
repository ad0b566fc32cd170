//! A list that is slow for the server is repeated, even if only a few times an hour. Each different request needs one
//! listing an hour, and a watch would bring the changes in between.

use crate::model::outline::CLUSTER_SCOPE;
use crate::model::to_seconds;
use crate::model::waste::Remedy;
use crate::waste::stream::{AN_HOUR, Judgement, RequestRow, Stream};

/// A small list on a busy server takes less.
const SLOW_SECONDS: f64 = 0.25;
/// A client that asks for the server's cache has done the easy part, so it takes a much larger list.
const SLOW_SECONDS_FROM_CACHE: f64 = 1.0;
/// The calls must be this many times those needed, as an informer rightly lists again after it loses its watch.
const LEAST_CALLS_PER_NEEDED_CALL: f64 = 3.0;

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    let behaviour = stream.behaviour;
    if !behaviour.is_paged_listing() || row.outline.is_later_page() {
        return None;
    }
    // The row has only first pages, so a whole listing takes their mean time for each of its pages.
    let seconds_per_listing = stream.pages_per_listing() * to_seconds(row.fact.amounts.micros) / row.calls();
    // `resourceVersion=0` lets the API server answer from its cache.
    let is_from_cache = row.outline.number("resourceVersion") == Some(0);
    let slow_seconds = if is_from_cache { SLOW_SECONDS_FROM_CACHE } else { SLOW_SECONDS };
    if seconds_per_listing < slow_seconds {
        return None;
    }
    let needed = row.distinct_requests_if_known(AN_HOUR, behaviour)?;
    if row.calls() < LEAST_CALLS_PER_NEEDED_CALL * needed {
        return None;
    }
    let remedy = Remedy::ListOnce { is_cluster_wide: row.outline.has(CLUSTER_SCOPE), is_from_cache };
    Some(Judgement { needed, remedy, figure_to_quote: seconds_per_listing })
}
