//! The avoidable calls of one stream: those that a pattern finds, and those that go with them.
//!
//! A *follower* is a row whose calls are made only because of other rows' calls, and so inherits their verdict. Those
//! rows are its *leaders*. For example, a listing's later pages follow its first pages.

use super::assessment::{Avoidable, PatternEvidence};
use super::patterns;
use super::stream::{AN_HOUR, Judgement, RequestRow, Stream};
use crate::model::waste::{ErrorCause, Remedy};
use crate::model::{Outcome, ratio};

/// A row's avoidable share, and why.
#[derive(Clone, Copy)]
struct RowVerdict {
    share: f64,
    remedy: Remedy,
    source: VerdictSource,
}

#[derive(Clone, Copy)]
enum VerdictSource {
    /// A pattern judged the row itself. `figure_to_quote` is as in [`Judgement`].
    Pattern { figure_to_quote: f64 },
    /// The row only goes with others that a pattern judged.
    Inherited,
}

/// The avoidable part of each of the stream's `rows` that has one.
pub fn avoidable_in(rows: &[RequestRow], stream: &Stream) -> Vec<Avoidable> {
    let mut verdicts: Vec<Option<RowVerdict>> = rows.iter().map(|row| own_verdict(row, stream)).collect();
    if verdicts.iter().all(Option::is_none) {
        return Vec::new();
    }
    // If a listing is avoidable, so are its later pages. If a call is, so are its throttled or failed tries.
    propagate(rows, &mut verdicts, is_first_page, is_later_page);
    propagate(rows, &mut verdicts, |row| !is_retried(row), is_retried);
    avoidable_parts(rows, verdicts, stream)
}

fn own_verdict(row: &RequestRow, stream: &Stream) -> Option<RowVerdict> {
    let Judgement { needed, remedy, figure_to_quote } = patterns::judge(row, stream)?;
    Some(RowVerdict { share: 1.0 - needed / row.calls(), remedy, source: VerdictSource::Pattern { figure_to_quote } })
}

/// An answer that is not in pages is a first page too.
fn is_first_page(row: &RequestRow) -> bool {
    row.outcome == Outcome::Ok && !row.outline.is_later_page()
}

fn is_later_page(row: &RequestRow) -> bool {
    row.outcome == Outcome::Ok && row.outline.is_later_page()
}

/// Whether the calls were throttled, or failed in a way that a later try may not.
fn is_retried(row: &RequestRow) -> bool {
    row.outcome != Outcome::Ok && row.cause.is_none_or(|cause| cause == ErrorCause::Conflict)
}

/// Turns each row's avoidable share into a whole number of calls, with the evidence if a pattern judged it itself.
fn avoidable_parts(rows: &[RequestRow], verdicts: Vec<Option<RowVerdict>>, stream: &Stream) -> Vec<Avoidable> {
    let mut patterns_seen = Vec::new();
    let mut avoidable = Vec::new();
    let mut running_sum: f64 = 0.0;
    for (row, verdict) in rows.iter().zip(verdicts) {
        let Some(RowVerdict { share, remedy, source }) = verdict else { continue };
        let mut part = Avoidable::part_of(row.fact, share, remedy);
        // The running sum is rounded, and not each row. Ten rows of one call, each 90% avoidable, would all round up,
        // and so count every call as avoidable.
        let sum_before = running_sum;
        running_sum += share * row.calls();
        part.calls = (running_sum.round() - sum_before.round()) as u64;
        if let VerdictSource::Pattern { figure_to_quote } = source {
            // The rows of a stream have the same members, so only one row for each pattern counts them.
            let is_first_of_pattern = !patterns_seen.contains(&remedy.pattern());
            if is_first_of_pattern {
                patterns_seen.push(remedy.pattern());
            }
            let different_requests = row.distinct_requests(AN_HOUR, stream.behaviour);
            part.evidence = PatternEvidence {
                calls: row.fact.amounts.calls,
                different_requests: different_requests as u32,
                members: if is_first_of_pattern { row.members() as u32 } else { 0 },
                figure_to_quote: figure_to_quote as f32,
            };
        }
        avoidable.push(part);
    }
    avoidable
}

/// Gives each follower the joint verdict of the leaders, unless its own avoidable share is as high.
fn propagate(
    rows: &[RequestRow],
    verdicts: &mut [Option<RowVerdict>],
    is_leader: impl Fn(&RequestRow) -> bool,
    is_follower: impl Fn(&RequestRow) -> bool,
) {
    let Some(inherited) = joint_verdict(rows, verdicts, is_leader) else { return };
    for (row, verdict) in rows.iter().zip(verdicts) {
        if is_follower(row) && verdict.is_none_or(|own| own.share < inherited.share) {
            *verdict = Some(inherited);
        }
    }
}

/// The avoidable share of all the leaders together, for their followers to inherit. The remedy is that of the leader
/// with the most avoidable calls. `None` if no leader has a verdict.
fn joint_verdict(
    rows: &[RequestRow],
    verdicts: &[Option<RowVerdict>],
    is_leader: impl Fn(&RequestRow) -> bool,
) -> Option<RowVerdict> {
    let mut all_calls = 0.0;
    let mut all_avoidable = 0.0;
    let mut largest: Option<(f64, Remedy)> = None;
    for (row, verdict) in rows.iter().zip(verdicts).filter(|(row, _)| is_leader(row)) {
        all_calls += row.calls();
        let Some(verdict) = verdict else { continue };
        let avoidable = verdict.share * row.calls();
        all_avoidable += avoidable;
        if largest.is_none_or(|(most, _)| avoidable > most) {
            largest = Some((avoidable, verdict.remedy));
        }
    }
    let (_, remedy) = largest?;
    Some(RowVerdict { share: ratio(all_avoidable, all_calls), remedy, source: VerdictSource::Inherited })
}
