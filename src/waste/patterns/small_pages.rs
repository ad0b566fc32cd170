//! A listing goes through pages that are far under the largest. Full pages are needed.

use crate::model::waste::Remedy;
use crate::waste::stream::{Judgement, RequestRow, Stream};

/// A page is small up to this share of the largest.
const FAR_UNDER: f64 = 0.25;

pub fn judge(row: &RequestRow, stream: &Stream) -> Option<Judgement> {
    let paging = stream.behaviour.guidance.page.as_ref()?;
    // Whoever wants only the first few items does well to ask for a small page.
    if !row.outline.is_later_page() {
        return None;
    }
    let present_size = row.outline.number(&paging.parameter).or(paging.default).filter(|size| *size > 0)?;
    let fullness = f64::from(present_size) / f64::from(paging.largest);
    if fullness > FAR_UNDER {
        return None;
    }
    Some(Judgement {
        needed: row.calls() * fullness,
        remedy: Remedy::LargerPages { present_size },
        figure_to_quote: stream.pages_per_listing(),
    })
}
