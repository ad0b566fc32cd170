//! Calls ranked by any dimensions.

use std::cmp::Ordering;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::frame::Sums;
use crate::model::report::{Table, Totals};
use crate::model::{Dim, Fact, Facts, Filter, Grouping, HOUR, LabelSet, MINUTE, Map, Sym, Time};
use crate::read::{Dataset, RowOptions};
use crate::words;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum SortBy {
    Calls,
    /// The server's time
    Seconds,
}

pub struct Ranking<'a> {
    pub sort: SortBy,
    pub by: &'a [Grouping],
    pub filter: &'a Filter,
    /// Zero is all rows.
    pub limit: usize,
    /// Divides each row by the calls of this operation.
    pub per_operation: Option<&'a str>,
    /// Only calls that neither a rule nor a program's name accounts for.
    pub only_unrecognised: bool,
}

impl Ranking<'_> {
    fn grouping_dims(&self) -> Vec<Dim> {
        Dim::ALL.into_iter().filter(|&dim| self.by.contains(&Grouping::Dim(dim))).collect()
    }

    /// The dimensions and the rows that it needs, besides those of its filter.
    pub fn needs(&self) -> (Vec<Dim>, RowOptions) {
        let mut dims = Vec::new();
        let mut max_step = HOUR;
        for key in self.by {
            match *key {
                Grouping::Dim(dim) => dims.push(dim),
                Grouping::Every(step) => max_step = max_step.min(step),
            }
        }
        let divides_by_an_operation = self.per_operation.is_some();
        if divides_by_an_operation {
            dims.push(Dim::Operation);
        }
        // `--unrecognised` leaves out the recognised callers, so callers must be worked out.
        if self.only_unrecognised {
            dims.push(Dim::Caller);
        }
        (dims, RowOptions { max_step, with_ids: false, limit: None })
    }
}

/// The time key of a count that spans several steps.
const NO_TIME: Sym = 0;

/// Every key column holds `Sym`s, so a time is stored in one as minutes since 1970.
fn time_to_key(time: Time) -> Sym {
    (time.0 / MINUTE) as Sym
}

fn key_to_time(key: Sym) -> Time {
    Time(i64::from(key) * MINUTE)
}

/// A fact's key under one grouping: the symbol of a dimension's value, or the start of the fact's time step.
fn key_of(grouping: Grouping, label_set: &LabelSet, fact: &Fact) -> Sym {
    match grouping {
        Grouping::Dim(dim) => label_set[dim],
        Grouping::Every(step) => {
            let step_start = fact.time.floor(step);
            let spans_several_steps = fact.span().end > step_start + step;
            if spans_several_steps { NO_TIME } else { time_to_key(step_start) }
        }
    }
}

/// One row of the ranking.
struct Group {
    /// One for each of the ranking's groupings.
    keys: Vec<Sym>,
    totals: Totals,
}

/// Ranks the window's calls. Gives the table, and notes on it.
pub fn top(dataset: &Dataset, ranking: &Ranking) -> Result<(Table, Vec<String>)> {
    let mut groups = ranking.add_up(dataset)?;
    groups.sort_unstable_by(|a, b| ranking.order(&dataset.facts, a, b));
    // These two are judged on all the rows, before the limit cuts any.
    let has_seconds = groups.iter().any(|group| group.totals.micros > 0);
    let any_lacks_time = groups.iter().any(|group| ranking.lacks_time(group));

    let mut notes = Vec::new();
    if any_lacks_time {
        notes.push("Counts that span a longer time than was asked for are never split, so their time is empty.".into());
    }
    if ranking.limit > 0 && groups.len() > ranking.limit {
        notes.push(ranking.limit_note(groups.len()));
        groups.truncate(ranking.limit);
    }
    if ranking.is_by_time() {
        // The busiest rows were kept, but they are shown in order of time, which is the first key.
        groups.sort_by_key(|group| group.keys[0]);
    }

    let mut table = ranking.table(&dataset.facts, &groups);
    if ranking.sort == SortBy::Seconds {
        table.add_column("seconds", groups.iter().map(|group| json!(group.totals.seconds())));
        if !has_seconds {
            notes.push("The input does not say how long any of these calls took. CloudTrail never does.".into());
        }
    }
    if let Some(operation) = ranking.per_operation {
        let note = ranking.add_per_column(&mut table, dataset, &groups, operation)?;
        notes.push(note);
    }
    Ok((table, notes))
}

impl Ranking<'_> {
    fn is_by_time(&self) -> bool {
        matches!(self.by.first(), Some(Grouping::Every(_)))
    }

    fn limit_note(&self, all_rows: usize) -> String {
        let which = if self.is_by_time() { "busiest" } else { "first" };
        format!("These are the {which} {} of {all_rows} rows; --limit 0 shows all.", self.limit)
    }

    /// The window's facts that `filter` picks, and that may be added up.
    fn facts_of<'d>(&self, dataset: &'d Dataset, filter: &Filter) -> impl Iterator<Item = &'d Fact> + use<'d> {
        let selected = dataset.summable_by(&self.grouping_dims(), filter);
        let start = dataset.scope.window.start;
        dataset.facts.rows.iter().filter(move |fact| fact.time >= start && selected[fact.label_set as usize])
    }

    fn keys_of(&self, label_set: &LabelSet, fact: &Fact) -> impl Iterator<Item = Sym> {
        self.by.iter().map(|grouping| key_of(*grouping, label_set, fact))
    }

    fn add_up(&self, dataset: &Dataset) -> Result<Vec<Group>> {
        let columns = 0..self.by.len();
        let mut sums = Sums::new(columns.len());
        for fact in self.facts_of(dataset, self.filter) {
            if self.only_unrecognised && dataset.has_recognised_caller[fact.label_set as usize] {
                continue;
            }
            let label_set = dataset.facts.label_set(fact);
            sums.add(self.keys_of(label_set, fact), Totals::of(fact, label_set.outcome()));
        }
        let summed = sums.into_frame()?.group(columns.clone())?;
        let mut groups = Vec::new();
        for (row, totals) in summed.totals.iter().enumerate() {
            let keys = columns.clone().map(|column| summed.key(row, column)).collect();
            groups.push(Group { keys, totals: *totals });
        }
        Ok(groups)
    }

    /// Largest first, and then by name or time.
    fn order(&self, facts: &Facts, a: &Group, b: &Group) -> Ordering {
        let by_seconds = match self.sort {
            SortBy::Seconds => b.totals.micros.cmp(&a.totals.micros),
            SortBy::Calls => Ordering::Equal,
        };
        let mut order = by_seconds.then(b.totals.calls.cmp(&a.totals.calls));
        for (column, grouping) in self.by.iter().enumerate() {
            order = order.then_with(|| match grouping {
                Grouping::Dim(_) => facts.name(a.keys[column]).cmp(facts.name(b.keys[column])),
                Grouping::Every(_) => a.keys[column].cmp(&b.keys[column]),
            });
        }
        order
    }

    fn lacks_time(&self, group: &Group) -> bool {
        self.by.iter().zip(&group.keys).any(|(grouping, key)| matches!(grouping, Grouping::Every(_)) && *key == NO_TIME)
    }

    fn table(&self, facts: &Facts, groups: &[Group]) -> Table {
        let mut table = Table { columns: Vec::new(), rows: vec![Vec::new(); groups.len()] };
        for (column, grouping) in self.by.iter().enumerate() {
            table.add_column(grouping.name(), groups.iter().map(|group| cell(facts, *grouping, group.keys[column])));
        }
        table.add_column("calls", groups.iter().map(|group| json!(group.totals.calls)));
        table
    }

    /// Adds each row's calls divided by those of `operation`. Gives a note that explains the column.
    fn add_per_column(
        &self,
        table: &mut Table,
        dataset: &Dataset,
        groups: &[Group],
        operation: &str,
    ) -> Result<String> {
        let divisors = self.divisors(dataset, operation);
        ensure!(!divisors.is_empty(), "--per {operation}: the window has no such call to divide by");
        let quotient = |group: &Group| {
            let divisor = divisors.get(&self.divisor_key(group.keys.iter().copied()))?;
            Some(group.totals.calls as f64 / *divisor as f64)
        };
        table.add_column("per", groups.iter().map(|group| json!(quotient(group))));
        let all = words::count(divisors.values().sum());
        Ok(format!("`per` is calls for each {operation} call, of which there were {all}."))
    }

    /// What `--per` divides by: the calls of `operation`, for each place and time that the rows are grouped by.
    fn divisors(&self, dataset: &Dataset, operation: &str) -> Map<Vec<Sym>, u64> {
        let place_filter = self.filter.only(|dim| splits_divisor(Grouping::Dim(dim)));
        let mut divisors: Map<Vec<Sym>, u64> = Map::default();
        for fact in self.facts_of(dataset, &place_filter) {
            let label_set = dataset.facts.label_set(fact);
            if dataset.facts.name(label_set[Dim::Operation]).eq_ignore_ascii_case(operation) {
                let key = self.divisor_key(self.keys_of(label_set, fact));
                *divisors.entry(key).or_default() += fact.calls;
            }
        }
        divisors
    }

    /// A row's keys of place and time, which pick its divisor.
    fn divisor_key(&self, keys: impl Iterator<Item = Sym>) -> Vec<Sym> {
        keys.zip(self.by).filter(|(_, grouping)| splits_divisor(**grouping)).map(|(key, _)| key).collect()
    }
}

/// Whether `--per` has a separate divisor for each value of this grouping. Only places and times do, since one caller
/// may create a cluster that many others then work for.
fn splits_divisor(grouping: Grouping) -> bool {
    use Dim::{Account, AccountName, Provider, Region};
    matches!(grouping, Grouping::Every(_) | Grouping::Dim(Provider | Account | AccountName | Region))
}

/// The table cell that shows a key from [`key_of`]: a name, or a time.
fn cell(facts: &Facts, grouping: Grouping, key: Sym) -> Value {
    match grouping {
        Grouping::Dim(_) => json!(facts.show_if_known(key)),
        Grouping::Every(_) if key == NO_TIME => Value::Null,
        Grouping::Every(_) => json!(key_to_time(key)),
    }
}
