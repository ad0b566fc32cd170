//! A finding's picture: the verdict, the incident over time, its victim, and the culprit against the others.

use super::bars::{self, Bar};
use super::palette::{CALM, CULPRIT, THROTTLED};
use super::timeline::{Layer, Timeline};
use super::{Canvas, MARK_TIME, footer};
use crate::model::report::Report;
use crate::model::words::{self, about, count, percent, ratio};
use crate::model::{Finding, Kind, Time};

pub fn finding(report: &Report, finding: &Finding) -> Canvas {
    let (picture, account) = (&finding.picture, report.account_of(finding));
    let subtitle = format!("{} {}: {}", finding.severity.label(), finding.id, finding.observed);
    let mut canvas = Canvas::new(finding.summary.trim_end_matches('.'), &subtitle);
    if !picture.bins.is_empty() {
        let others = if finding.kind == Kind::Errors { "all other calls" } else { "everyone else" };
        let layers = [
            Layer { label: others.into(), color: CALM, rates: picture.others_served.clone() },
            Layer { label: "others, throttled".into(), color: THROTTLED, rates: picture.others_throttled.clone() },
            Layer { label: picture.culprit_label.clone(), color: CULPRIT, rates: picture.culprit.clone() },
        ];
        let verb = if finding.kind == Kind::Silence {
            ["stops", "resumes", "still silent at end of data"]
        } else {
            ["starts", "ends", "still going at end of data"]
        };
        let mark = |verb: &str, time: Time| (time, format!("{verb} {}", time.format(MARK_TIME)));
        let frame = picture.bins[0].hull(picture.bins[picture.bins.len() - 1]);
        let mut timeline = Timeline::new(frame, &picture.bins, layers.into());
        timeline.usual = picture.usual.clone();
        timeline.marks.extend(
            finding
                .onset
                .map(|onset| mark(verb[0], onset))
                .into_iter()
                .chain(finding.ended.map(|end| mark(verb[1], end))),
        );
        timeline.last_word = (finding.ongoing == Some(true)).then(|| verb[2].to_owned());
        canvas.heading(&if picture.scope == "its" {
            "Its calls an hour".into()
        } else {
            format!("{} calls an hour", picture.scope)
        });
        timeline.draw(&mut canvas, 300);
        if let Some(victim) = finding.victims.first() {
            canvas.heading(&format!("Share of {}'s {} calls that were throttled", victim.caller, picture.scope));
            timeline.draw_shares(&mut canvas, &picture.victim_throttled, THROTTLED);
        }
    }
    let culprit = |value: f64, figure: String| Bar {
        label: picture.culprit_label.clone(),
        loud: true,
        parts: vec![(value, CULPRIT)],
        figure,
    };
    let calm =
        |label: String, value: f64, figure: String| Bar { label, loud: false, parts: vec![(value, CALM)], figure };
    if let Some(peers) = &finding.peers {
        // Without times there is no rate to trust, so bars are in calls.
        let timed = account.is_none_or(|account| account.coverage.timed);
        let scale = if timed { 1.0 } else { ratio(finding.calls as f64, finding.per_hour) };
        let peer = |label: String, rate: f64| calm(label, rate * scale, about(rate * scale));
        let mut bars =
            vec![culprit(finding.per_hour * scale, if timed { about(finding.per_hour) } else { count(finding.calls) })];
        bars.extend(
            picture.top_peers.iter().take(if timed { 3 } else { 5 }).map(|(name, rate)| peer(name.clone(), *rate)),
        );
        bars.push(peer(format!("median of its {}", words::plural(peers.count as u64, "peer")), peers.median_per_hour));
        canvas.heading(&format!(
            "Against its busiest peers: {} calls{}",
            finding.operation,
            if timed { " per active hour" } else { "" }
        ));
        bars::draw(&mut canvas, &bars);
    }
    if picture.bins.is_empty()
        || finding.peers.is_none() && finding.kind == Kind::Runaway && !picture.other_callers.is_empty()
    {
        let all = picture.other_callers.iter().map(|(_, calls)| *calls).sum::<u64>() + finding.calls;
        let figure = |calls: u64| format!("{}  {}", count(calls), percent(ratio(calls as f64, all as f64)));
        let mut bars = vec![culprit(finding.calls as f64, figure(finding.calls))];
        bars.extend(
            picture.other_callers.iter().map(|(name, calls)| calm(name.clone(), *calls as f64, figure(*calls))),
        );
        canvas.heading(&format!("Who makes the account's {} calls", finding.operation));
        bars::draw(&mut canvas, &bars);
    }
    let place =
        [Some(finding.account.as_str()), finding.region.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(" ");
    footer(
        &mut canvas,
        &place,
        report.window,
        report.data_through,
        account.is_some_and(|account| account.coverage.assumed_period),
    );
    canvas
}
