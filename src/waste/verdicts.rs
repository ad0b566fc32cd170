//! The avoidable calls of one stream: those that a pattern finds, and those that go with them.

use super::assessment::{Avoidable, PatternEvidence};
use super::patterns;
use super::stream::{Judgement, Line, Stream};
use crate::model::waste::{ErrorCause, Remedy};
use crate::model::{Outcome, ratio};

/// A line's avoidable share, and why.
#[derive(Clone, Copy)]
struct LineVerdict {
    share: f64,
    remedy: Remedy,
    /// Set if it is a pattern's own verdict.
    size: Option<f64>,
}

pub fn avoidable_in(lines: &[Line], stream: &Stream) -> Vec<Avoidable> {
    let mut verdicts: Vec<Option<LineVerdict>> = lines.iter().map(|line| own_verdict(line, stream)).collect();
    if verdicts.iter().all(Option::is_none) {
        return Vec::new();
    }
    // If a listing is avoidable, so are its later pages. If a call is, so are its throttled or failed tries.
    pass_on(lines, &mut verdicts, is_first_page, is_later_page);
    pass_on(lines, &mut verdicts, |line| !is_retried(line), is_retried);
    avoidable_parts(lines, verdicts, stream)
}

fn own_verdict(line: &Line, stream: &Stream) -> Option<LineVerdict> {
    let Judgement { needed, remedy, size } = patterns::judge(line, stream)?;
    Some(LineVerdict { share: 1.0 - needed / line.calls(), remedy, size: Some(size) })
}

/// An answer that is not in pages is a first page too.
fn is_first_page(line: &Line) -> bool {
    line.outcome == Outcome::Ok && !line.outline.is_later_page()
}

fn is_later_page(line: &Line) -> bool {
    line.outcome == Outcome::Ok && line.outline.is_later_page()
}

/// Whether the calls were throttled, or failed in a way that a later try may not.
fn is_retried(line: &Line) -> bool {
    line.outcome != Outcome::Ok && line.cause.is_none_or(|cause| cause == ErrorCause::Conflict)
}

/// Turns each line's avoidable share into a whole number of calls, with the evidence if a pattern judged it itself.
fn avoidable_parts(lines: &[Line], verdicts: Vec<Option<LineVerdict>>, stream: &Stream) -> Vec<Avoidable> {
    let mut patterns_seen = Vec::new();
    let mut avoidable = Vec::new();
    // The running sum is rounded, since rounding up each of many small lines would leave no call needed.
    let mut sum_so_far: f64 = 0.0;
    for (line, verdict) in lines.iter().zip(verdicts) {
        let Some(LineVerdict { share, remedy, size }) = verdict else { continue };
        let mut part = Avoidable::part_of(line.fact, share, remedy);
        let sum = sum_so_far + share * line.calls();
        part.calls = (sum.round() - sum_so_far.round()) as u64;
        sum_so_far = sum;
        if let Some(size) = size {
            // The lines of a stream have the same members, so only one line for each pattern counts them.
            let is_first = !patterns_seen.contains(&remedy.pattern());
            if is_first {
                patterns_seen.push(remedy.pattern());
            }
            part.shown = PatternEvidence {
                calls: line.fact.amounts.calls,
                different_requests: line.distinct(60, stream.behaviour).unwrap_or(line.counted(60)) as u32,
                members: if is_first { line.members() as u32 } else { 0 },
                size: size as f32,
            };
        }
        avoidable.push(part);
    }
    avoidable
}

/// Gives each of the `followers` the avoidable share of all the `leaders`, unless its own is higher. The remedy is
/// that of the leader with the most avoidable calls.
fn pass_on(
    lines: &[Line],
    verdicts: &mut [Option<LineVerdict>],
    leaders: impl Fn(&Line) -> bool,
    followers: impl Fn(&Line) -> bool,
) {
    let mut calls = 0.0;
    let mut avoidable = 0.0;
    let mut main = None;
    for (line, verdict) in lines.iter().zip(&*verdicts).filter(|(line, _)| leaders(line)) {
        calls += line.calls();
        let Some(verdict) = verdict else { continue };
        let more = verdict.share * line.calls();
        avoidable += more;
        if main.is_none_or(|(most, _)| more > most) {
            main = Some((more, verdict.remedy));
        }
    }
    let Some((_, remedy)) = main else { return };
    let inherited = LineVerdict { share: ratio(avoidable, calls), remedy, size: None };
    for (_, verdict) in lines.iter().zip(verdicts).filter(|(line, _)| followers(line)) {
        if verdict.is_none_or(|own| own.share < inherited.share) {
            *verdict = Some(inherited);
        }
    }
}
