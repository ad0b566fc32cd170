//! Counts have no ids, so two descriptions of one account and time can never be added. This picks one, and says so.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::{Dim, Fact, Facts, HOUR, Map, Provider, Set, Sym, Time, UNKNOWN, Window, words};
use crate::store::CountsFile;

/// Nightly jobs drift, so an overlap of less than one part in this many is ignored.
const SLIGHT: i64 = 10;

pub struct Export {
    pub file: CountsFile,
    pub rows: Vec<Fact>,
}

/// An account and a region. Region zero stands for all of them.
type Place = (Sym, Sym);

fn place(facts: &Facts, fact: &Fact) -> Place {
    (facts.profile(fact)[Dim::Account], facts.profile(fact)[Dim::Region])
}

fn same_region(a: Sym, b: Sym) -> bool {
    a == b || a == 0 || b == 0
}

fn calls_in<'a>(rows: impl Iterator<Item = &'a Fact>, window: Window) -> u64 {
    rows.filter(|row| window.contains(row.time)).map(|row| row.calls).sum()
}

pub struct Choice {
    /// Widened to whole snapshots and buckets.
    pub window: Window,
    /// Filled by [`Choice::against_events`].
    pub rows: Vec<Fact>,
    exports: Vec<Export>,
    notes: Vec<String>,
}

#[derive(Default)]
pub struct Outcome {
    pub notes: Vec<String>,
    pub snapshots: Vec<(Sym, Window, bool)>,
    pub without_errors: Vec<(Sym, Window)>,
    pub untotalled: Option<(Sym, Sym)>,
}

/// Keeps, for each account and time, the newest export.
pub fn choose(facts: &Facts, mut exports: Vec<Export>, asked: Window) -> Choice {
    // A snapshot that runs past the window's end is used only if no other has its time.
    exports.sort_by_key(|Export { file, .. }| {
        (file.bucket.is_none() && file.window.end > asked.end, Reverse((file.window.end, file.taken, file.digest)))
    });
    // Among exports with times, one taken later is newer even if it is of earlier hours: it may be a backfill.
    let timed: Vec<usize> = (0..exports.len()).filter(|&at| exports[at].file.bucket.is_some()).collect();
    for (done, &at) in timed.iter().enumerate() {
        let latest = timed[done..].iter().copied().max_by_key(|&other| {
            (exports[other].file.taken, exports[other].file.window.end, exports[other].file.digest)
        });
        exports.swap(at, latest.unwrap_or(at));
    }
    let mut claims: Map<Sym, Vec<(Sym, Window, usize)>> = Map::default();
    let (mut window, mut notes) = (asked, Vec::new());
    for number in 0..exports.len() {
        let (earlier, [export, ..]) = exports.split_at_mut(number) else { continue };
        let file = &export.file;
        let mut rivals: Map<Place, Vec<(Window, usize)>> = Map::default();
        let mut lost_to: BTreeMap<usize, Vec<Fact>> = BTreeMap::new();
        export.rows.retain(|row| {
            let (account, region) = place(facts, row);
            let rivals = rivals.entry((account, region)).or_insert_with(|| {
                let rivals = claims
                    .get(&account)
                    .into_iter()
                    .flatten()
                    .filter(|(of, span, _)| same_region(*of, region) && span.overlaps(file.window));
                rivals.map(|(_, span, by)| (*span, *by)).collect()
            });
            let overlap: i64 = rivals.iter().map(|(span, _)| span.overlap(row.span())).sum();
            let winner =
                rivals.iter().find(|(span, _)| overlap * SLIGHT >= row.span().length() && span.overlaps(row.span()));
            winner.into_iter().for_each(|(_, by)| lost_to.entry(*by).or_default().push(*row));
            winner.is_none()
        });
        for (account, region) in export.rows.iter().map(|row| place(facts, row)).collect::<Set<Place>>() {
            claims.entry(account).or_default().push((region, file.window, number));
        }
        for (by, lost) in lost_to {
            let (winner, span) =
                (&earlier[by], lost.iter().map(Fact::span).reduce(Window::hull).unwrap_or(file.window));
            let calls = calls_in(lost.iter(), span);
            // A source that asks again about recent hours finds as many calls or more. That needs no remark.
            let is_refresh = winner.file.source == file.source
                && file.bucket.is_some()
                && calls_in(winner.rows.iter(), span) >= calls;
            if span.overlaps(asked) && !is_refresh {
                let (calls, source, newer) = (words::plural(calls, "call"), &file.source, &winner.file);
                notes.push(format!(
                    "Left out: {calls} from `{source}` for {span}, which `{}` for {} also covers. If they are of different accounts, ingest each with --account.",
                    newer.source, newer.window
                ));
            }
        }
        let is_wanted = |span: Window| {
            span.overlap(asked) * SLIGHT >= span.length().min(asked.length())
                || file.bucket.is_some() && span.overlaps(asked)
        };
        export.rows.retain(|row| is_wanted(row.span()) || row.time < asked.start);
        window = export.rows.iter().map(Fact::span).filter(|span| is_wanted(*span)).fold(window, Window::hull);
    }
    Choice { window, rows: Vec::new(), exports, notes }
}

impl Choice {
    /// Sets the counts against the events in `facts`. Says which of those events give way.
    pub fn against_events(&mut self, facts: &Facts, window: Window) -> (Outcome, Vec<bool>) {
        let mut outcome = Outcome { notes: std::mem::take(&mut self.notes), ..Outcome::default() };
        let Some(aws) = facts.names.find(Provider::Aws.name()).filter(|_| !self.exports.is_empty()) else {
            return (outcome, Vec::new());
        };
        let aws_events = || facts.rows.iter().filter(|row| facts.profile(row)[Dim::Provider] == aws);
        let mut events: Map<(Sym, Time), BTreeMap<Sym, u64>> = Map::default();
        for row in aws_events() {
            let (account, region) = place(facts, row);
            *events.entry((account, row.time.floor(HOUR))).or_default().entry(region).or_default() += row.calls;
        }
        let events_in = |(account, region): Place, hour: Time| -> u64 {
            events
                .get(&(account, hour))
                .into_iter()
                .flatten()
                .filter(|(of, _)| same_region(**of, region))
                .map(|(_, calls)| calls)
                .sum()
        };
        let period_of = |row: &Fact| {
            if row.span().length() < HOUR { Window::starting(row.time.floor(HOUR), HOUR) } else { row.span() }
        };
        let (mut displaced, mut counts_left_out): (Set<(Place, Time)>, u64) = Default::default();
        for Export { rows, .. } in self.exports.iter_mut().filter(|_| !events.is_empty()) {
            let mut periods: Map<(Place, Window), u64> = Map::default();
            rows.iter().for_each(|row| *periods.entry((place(facts, row), period_of(row))).or_default() += row.calls);
            periods.retain(|&(place, period), counted| {
                let has = |hour: Time| events_in(place, hour) > 0;
                // A download may be filtered, and at its edge may hold only part of an hour. Counts may hold duplicates.
                let at_edge = period.length() <= HOUR && !(has(period.start - HOUR) && has(period.end));
                let calls: u64 = period.steps(HOUR).map(|hour| events_in(place, hour)).sum();
                let events_win = period.steps(HOUR).all(has) && calls * 10 >= *counted * if at_edge { 9 } else { 1 };
                if !events_win {
                    displaced.extend(period.steps(HOUR).filter(|hour| has(*hour)).map(|hour| (place, hour)));
                }
                events_win
            });
            let gives_way = |row: &Fact| periods.contains_key(&(place(facts, row), period_of(row)));
            counts_left_out += calls_in(rows.iter().filter(|row| gives_way(row)), window);
            rows.retain(|row| !gives_way(row));
        }
        let any_region: Set<(Sym, Time)> = displaced.iter().map(|((account, _), hour)| (*account, *hour)).collect();
        let gives_way = |row: &Fact| {
            let ((account, region), hour) = (place(facts, row), row.time.floor(HOUR));
            let in_region = |region: Sym| displaced.contains(&((account, region), hour));
            facts.profile(row)[Dim::Provider] == aws
                && any_region.contains(&(account, hour))
                && (region == 0 || in_region(region) || in_region(0))
        };
        let left_out = [
            (counts_left_out, "of counts, because events cover the same account and time"),
            (
                calls_in(facts.rows.iter().filter(|row| gives_way(row)), window),
                "of events, because they cover only part of a time that counts cover whole",
            ),
        ];
        outcome.notes.extend(
            left_out
                .iter()
                .filter(|(calls, _)| *calls > 0)
                .map(|(calls, why)| format!("Left out: {} {why}.", words::plural(*calls, "call"))),
        );

        self.describe(facts, window, &mut outcome);
        outcome.untotalled =
            self.overlapping_unknown(facts, window, events.keys().copied()).map(|unknown| (aws, unknown));
        if outcome.untotalled.is_some() {
            outcome.notes.push("Left out of totals: the account `unknown`, which may be one of the named ones. Ingest it with --account.".into());
        }
        for export in &mut self.exports {
            if self.rows.is_empty() {
                self.rows = std::mem::take(&mut export.rows)
            } else {
                self.rows.append(&mut export.rows)
            }
        }
        (outcome, facts.rows.iter().map(gives_way).collect())
    }

    fn describe(&self, facts: &Facts, window: Window, outcome: &mut Outcome) {
        let mut assumptions = Vec::new();
        for Export { file, rows } in
            self.exports.iter().filter(|Export { file, .. }| file.bucket.is_none() || !file.traits.has_errors)
        {
            for account in rows.iter().map(|row| place(facts, row).0).collect::<Set<Sym>>() {
                outcome.snapshots.extend(file.bucket.is_none().then_some((
                    account,
                    file.window,
                    file.traits.assumed_period,
                )));
                outcome.without_errors.extend((!file.traits.has_errors).then_some((account, file.window)));
            }
            if !rows.is_empty()
                && file.window.start >= window.start
                && (file.traits.assumed_period || file.traits.assumed_end)
            {
                assumptions.push(file);
            }
        }
        if let Some(newest) = assumptions.first() {
            let (length, end) = (words::length(newest.window.length()), newest.window.end.readable());
            let older = if assumptions.len() > 1 { ", and older ones likewise" } else { "" };
            outcome.notes.push(format!("Assumed: the export has no times, so it is taken as the {length} to {end}{older}. --period and --as-of say otherwise."));
        }
    }

    /// The symbol of `unknown`, if in the window it has counts at a time when named accounts have data, or the reverse.
    fn overlapping_unknown(
        &self,
        facts: &Facts,
        window: Window,
        event_hours: impl Iterator<Item = (Sym, Time)>,
    ) -> Option<Sym> {
        let unknown = facts.names.find(UNKNOWN)?;
        // Whether it is unknown, its time, and where it came from. Events are all one source, being merged on id.
        let mut spans: Set<(bool, Window, usize)> =
            event_hours.map(|(account, hour)| (account == unknown, Window::starting(hour, HOUR), usize::MAX)).collect();
        for (number, Export { file, rows }) in self.exports.iter().enumerate() {
            let kinds = [true, false]
                .into_iter()
                .filter(|kind| rows.iter().any(|row| (place(facts, row).0 == unknown) == *kind));
            spans.extend(kinds.map(|kind| (kind, file.window, number)));
        }
        let of_kind =
            |kind: bool| spans.iter().filter(move |(is_unknown, span, _)| *is_unknown == kind && span.overlaps(window));
        let clash = |a: Window, b: Window| a.overlap(b) * SLIGHT >= a.length().min(b.length());
        of_kind(true)
            .any(|(_, a, from)| of_kind(false).any(|(_, b, other)| from != other && clash(*a, *b)))
            .then_some(unknown)
    }
}
