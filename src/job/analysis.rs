//! One analysis: read, name callers, detect, rank.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::recipe::{Recipe, shell};
use super::{Mute, renamed};
use crate::aggregate::{self, Query};
use crate::caller::Rule;
use crate::detect::series::Span;
use crate::detect::{self, Budget, Cell, Scope, Slice, Thresholds, Traffic};
use crate::figures::{self, Detected, Limits};
use crate::model::comparison::Comparison;
use crate::model::evidence::Excuse;
use crate::model::explanation::Explanation;
use crate::model::report::{Report, Table};
use crate::model::{DAY, Dim, Filter, Finding, HOUR, Map, Moment, Provider, Redactor, Set, Time, Window, words};
use crate::read::{self, Catalog, Dataset, Request, Rows};
use crate::report::grounds;
use crate::store::Store;

/// With no `--since`, `diff` compares no more than this on each side.
const LONGEST_DEFAULT_DIFF: i64 = 7 * DAY;
/// A report lists this many excused findings for each account.
const EXCUSED_LISTED: usize = 3;

/// When the first rows did not fill a `LIMIT`, this many times as many are tried, and never only a few.
const MORE_ROWS: usize = 16;
const FEWEST_MORE_ROWS: usize = 1 << 16;

/// Everything that decides what an analysis finds.
pub struct Study<'a> {
    pub store: &'a Store,
    pub request: Request,
    pub now: Time,
    pub filter: Filter,
    pub rules: &'a [Rule],
    pub thresholds: &'a Thresholds,
    pub budgets: &'a [Budget],
    pub mutes: &'a [Mute],
    pub limits: Limits,
    pub redactor: Option<Arc<Redactor>>,
    pub recipe: Recipe,
    /// What the reading of inputs has to say to a report.
    pub notes: Vec<String>,
}

pub struct Analysis<'a> {
    study: &'a Study<'a>,
    dataset: &'a Dataset<'a>,
    pub accounts: Vec<Traffic<'a>>,
    /// Every finding that the filter shows, however many are excused.
    pub detected: Vec<Detected>,
    selected: Vec<bool>,
    /// A note for each budget or mute that matches no call.
    pub unmatched: Vec<String>,
}

impl<'a> Study<'a> {
    /// What [`Study::analyze`] needs.
    pub fn load_for_detection(&self) -> Result<Dataset<'a>> {
        self.load_with(&Catalog::of(self.store, self.now)?, self.request.clone())
    }

    /// The same, where the newest logs are still arriving however old they are.
    pub(super) fn load_for_job(&self, catalog: &Catalog<'a>) -> Result<Dataset<'a>> {
        self.load_with(catalog, Request { awaits_logs: true, ..self.request.clone() })
    }

    /// The redactor knows the names in the calls only once they are loaded.
    pub(super) fn redacted(&self, text: &str) -> String {
        self.redactor.as_ref().map_or(text.into(), |redactor| redactor.apply(text)).into_owned()
    }

    pub fn load_for_table(&self, (dims, rows): (Vec<Dim>, Rows)) -> Result<Dataset<'a>> {
        self.load_with(&Catalog::of(self.store, self.now)?, Request { dims, rows: Some(rows), ..self.request.clone() })
    }

    /// Gives the rows and notes of the result, and what they were made from.
    pub fn sql(&self, query: &Query) -> Result<(Table, Vec<String>, Dataset<'a>)> {
        let (wanted, with_ids) = (query.first_rows(), query.may_use("id"));
        let mut enough = wanted;
        loop {
            let dataset = self.load_for_table((query.dims(), Rows { finest: 0, with_ids, enough }))?;
            let (table, notes) = aggregate::sql(&dataset, query, &self.filter)?;
            if !dataset.is_partial || Some(table.rows.len()) >= wanted {
                return Ok((table, notes, dataset));
            }
            enough = enough.map(|rows| rows.saturating_mul(MORE_ROWS).max(FEWEST_MORE_ROWS));
        }
    }

    fn load_with(&self, catalog: &Catalog<'a>, mut request: Request) -> Result<Dataset<'a>> {
        // A query's `*` asks for every column, and need not hear of each that is empty.
        let named = request.dims.iter().copied().filter(|_| request.rows.is_none_or(|rows| rows.finest > 0));
        let named: Vec<Dim> = named.chain(self.filter.dims()).collect();
        let judging = self.budgets.iter().map(|it| &it.filter).chain(self.mutes.iter().map(|it| &it.filter));
        let filters = judging.filter(|_| request.rows.is_none()).chain([&self.filter]);
        request.dims.extend(filters.flat_map(Filter::dims));
        request.history = self.thresholds.history.0;
        let names_callers = request.rows.is_none() || request.dims.contains(&Dim::Caller);
        request.with_renamings = names_callers && renamed::may_matter(self);
        let mut dataset = read::load(catalog, &request, self.rules, self.redactor.clone())?;
        dataset.notes.extend(dataset.blanks(named));
        if request.rows.is_some() {
            dataset.notes.extend(renamed::in_rules(self, &dataset));
        }
        let notes: Vec<String> = self.notes.iter().map(|note| self.redacted(note)).collect();
        dataset.notes.splice(..0, notes);
        Ok(dataset)
    }

    /// Detection sees every call, so that a filter cannot make a caller look dominant. The filter picks what is shown.
    pub fn analyze(&'a self, dataset: &'a Dataset<'a>) -> Result<Analysis<'a>> {
        let accounts = Traffic::of_every_account(&dataset.facts, &dataset.scope);
        let causes = detect::detect(&accounts, self.thresholds, self.budgets, dataset)?;
        let (mut detected, selected) =
            (figures::findings(&accounts, causes, &self.limits), self.filter.select(&dataset.facts));
        detected.retain(|it| self.filter.is_empty() || is_shown(it, &accounts, &selected));
        let mut unmatched = [renamed::in_rules(self, dataset), renamed::in_verdicts(self, dataset)].concat();
        let mut select = |what: &str, name: &str, filter: &Filter| {
            let selected = filter.select(&dataset.facts);
            let note = || format!("The {what} \"{name}\" matches no call in the window or its history: {filter}.");
            unmatched.extend(
                (!selected.is_empty() && !selected.contains(&true))
                    .then(|| dataset.facts.show_text(&note()).into_owned()),
            );
            selected
        };
        self.budgets.iter().for_each(|budget| _ = select("budget", &budget.name, &budget.filter));
        for mute in self.mutes {
            let selected = select("mute", &mute.reason, &mute.filter);
            detected.iter_mut().for_each(|it| mute.apply(&selected, &accounts, it, self.now));
        }
        let snapshot = Window::union(dataset.scope.snapshots.iter().map(|(_, window, _)| *window)).first().copied();
        for Detected { finding, .. } in &mut detected {
            let account = (accounts.len() > 1 && finding.accounts.len() == 1).then_some(finding.account.as_str());
            finding.reproduce =
                dataset.facts.show_text(&self.recipe.reproduce(dataset.scope.window, snapshot, account)).into_owned();
        }
        // What may yet become a finding is listed before other excused ones, whatever its size.
        detected
            .sort_by_key(|it| (!it.finding.is_loud(), it.finding.excuse.as_ref().map(|it| *it != Excuse::TooEarly)));
        Ok(Analysis { study: self, dataset, accounts, detected, selected, unmatched })
    }

    /// Compares equal spans on either side of `at`.
    pub fn diff(&self, at: Time) -> Result<Comparison> {
        let catalog = Catalog::of(self.store, self.now)?;
        let Some(data) = catalog.extent() else { bail!("there is no data to compare") };
        let end = self.request.until.unwrap_or(catalog.present());
        let start = self.request.since.map_or(data.start.max(at - LONGEST_DEFAULT_DIFF), |since| since.before(end));
        ensure!(start < at, "--at {at} is not after the start of the data or window, {start}");
        // With nothing after it yet, the time before is still worth showing.
        let length = if end > at { (at - start).min(end - at) } else { (at - start).min(DAY) };
        let (before, after) = (Window::new(at - length, at), Window::starting(at, length));
        let request = Request {
            since: Some(Moment::At(before.start)),
            until: Some(after.end),
            cut: Some(at),
            ..self.request.clone()
        };
        let mut dataset = self.load_with(&catalog, request)?;
        let rows = dataset.facts.rows.len();
        dataset.facts.rows.retain(|row| !(row.time < at && at < row.span().end));
        let straddled = dataset.facts.rows.len() < rows;
        let window = dataset.scope.window;
        let accounts = Traffic::of_every_account(
            &dataset.facts,
            &Scope { window: Window::new(at, window.end), ..dataset.scope.clone() },
        );
        let mut comparison = figures::compare(
            &accounts,
            [Window::new(window.start, at), Window::new(at, window.end)],
            &self.filter.select(&dataset.facts),
            self.thresholds,
        );
        comparison.data_through = dataset.data_through;
        comparison.notes = dataset.notes.clone();
        comparison
            .notes
            .extend(straddled.then(|| "Counts that span the moment of the change are on neither side.".to_owned()));
        Ok(comparison)
    }
}

/// Whether the filter picks any of a finding's calls. Whoever looks at a victim wants to hear who hurts it.
fn is_shown(Detected { parts, victims, .. }: &Detected, accounts: &[Traffic], selected: &[bool]) -> bool {
    parts.iter().any(|part| {
        let traffic = &accounts[part.account];
        let is_victim = |cell: &&Cell| {
            !traffic.is_served(cell)
                && part.span().contains(&cell.at)
                && victims.contains(&(traffic.account, cell.caller))
        };
        let hurt = if victims.is_empty() { &[] } else { detect::bucket_of(traffic, part) };
        part.slice
            .cells(traffic)
            .into_iter()
            .chain(hurt.iter().filter(is_victim))
            .any(|cell| selected[cell.profile as usize])
    })
}

impl Analysis<'_> {
    pub fn report(&self) -> Result<Report> {
        let Analysis { dataset, study, .. } = self;
        let mut excused: Map<usize, usize> = Map::default();
        let is_listed = |it: &&Detected| {
            let so_far = excused.entry(it.parts[0].account).or_default();
            let is_excused = it.finding.excuse.is_some() && it.finding.figures.budget.is_none();
            *so_far += usize::from(is_excused);
            !is_excused || *so_far <= EXCUSED_LISTED
        };
        let listed: Vec<&Detected> = self.detected.iter().filter(is_listed).collect();
        let accounts = aggregate::leaderboards(dataset, &self.accounts, &listed, &self.selected, study.thresholds)?;
        let mut notes = [&dataset.notes[..], &self.unmatched].concat();
        notes.extend(
            (listed.len() < self.detected.len()).then(|| grounds::unlisted(self.detected.len() - listed.len())),
        );
        // Of INPUTs, each file says this for itself.
        notes.extend(dataset.blanks(vec![Dim::Principal]).into_iter().filter(|_| !study.store.is_temporary()));
        if !study.filter.is_empty() {
            notes.push(dataset.facts.show_text(&format!("Only calls with {} are shown.", study.filter)).into_owned());
        }
        let has_calls = |provider: &Provider| accounts.iter().any(|account| account.provider == provider.name());
        Ok(Report {
            window: dataset.scope.window,
            data_through: dataset.data_through,
            total_calls: dataset.total_calls(&study.filter),
            notes,
            blind_spots: Provider::ALL
                .into_iter()
                .filter(has_calls)
                .map(|provider| provider.blind_spot().to_owned())
                .collect(),
            findings: listed.iter().map(|it| it.finding.clone()).collect(),
            accounts,
        })
    }

    /// `subject` is a finding's id, or the name of a caller, principal, session or address.
    pub fn explain(&self, subject: &str, athena_table: Option<&str>) -> Result<Explanation> {
        let mut explanation = match self.detected.iter().find(|it| it.finding.id == subject) {
            Some(Detected { finding, parts, .. }) => Explanation {
                subject: finding.who().unwrap_or(&finding.operation).to_owned(),
                finding: Some(finding.clone()),
                ..self.contrast(&self.accounts[parts[0].account], &parts[0].slice, parts[0].span())?
            },
            None => self.explain_caller(subject)?,
        };
        let (start, end) = (explanation.window.end.ceil(HOUR) - DAY, explanation.window.end.ceil(HOUR));
        let [since, until] = [start.max(explanation.window.start.floor(HOUR)), end].map(|time| time.to_string());
        let table = athena_table.unwrap_or("DATABASE.TABLE");
        let command = |name: &String| {
            shell([
                "apihog",
                "athena",
                "--table",
                table,
                "--since",
                &since,
                "--until",
                &until,
                &format!("--drill-down={name}"),
            ])
        };
        explanation.drill_down = explanation.coarse_name.as_ref().map(command);
        explanation.notes.splice(..0, self.dataset.notes.iter().cloned());
        Ok(explanation)
    }

    fn contrast(&self, traffic: &Traffic, slice: &Slice, span: &Span) -> Result<Explanation> {
        figures::explain(traffic, slice, span, self.study.thresholds, self.dataset)
    }

    /// The findings that the culprit of `slice` is part of, and those that it is a victim of.
    fn findings_about(&self, traffic: &Traffic, slice: &Slice) -> (Vec<Finding>, Vec<Finding>) {
        let is_part = |it: &&Detected| {
            let here = it.parts.iter().filter(|part| {
                std::ptr::eq(&self.accounts[part.account], traffic) && part.slice.pin(Dim::Caller).is_some()
            });
            here.flat_map(|part| part.slice.cells(traffic)).any(|cell| slice.is_culprit(traffic.profile(cell)))
        };
        let is_victim = |it: &&Detected| it.victims.contains(&(traffic.account, slice.pin(Dim::Caller).unwrap_or(0)));
        let finding = |it: &Detected| it.finding.clone();
        (
            self.detected.iter().filter(is_part).map(finding).collect(),
            self.detected.iter().filter(is_victim).map(finding).collect(),
        )
    }

    fn explain_caller(&self, name: &str) -> Result<Explanation> {
        let facts = &self.dataset.facts;
        let active = || self.accounts.iter().filter(|traffic| !traffic.window.is_empty());
        let chosen = |traffic: &'_ Traffic, dim| {
            traffic.split(
                traffic.cells.iter().filter(|cell| self.selected[cell.profile as usize]),
                &traffic.window,
                dim,
            )
        };
        for dim in [Dim::Caller, Dim::Principal, Dim::Session, Dim::SourceIp, Dim::Agent] {
            let is_named = |(value, _): &(_, f64)| {
                *value != 0 && (facts.name(*value).eq_ignore_ascii_case(name) || facts.show(*value) == name)
            };
            let seen: Vec<_> = active()
                .filter_map(|traffic| Some((traffic, chosen(traffic, dim).into_iter().find(is_named)?)))
                .collect();
            let Some(&(traffic, (value, _))) = seen.iter().max_by(|a, b| a.1.1.total_cmp(&b.1.1)) else { continue };
            let own = traffic.cells.iter().filter(|cell| traffic.profile(cell)[dim] == value);
            let mut pins = vec![(Dim::Caller, traffic.split(own, &traffic.window, Dim::Caller)[0].0), (dim, value)];
            pins.dedup();
            let slice = Slice { pins, ..Slice::default() };
            let (part_of, victim_of) = self.findings_about(traffic, &slice);
            let mut explanation = Explanation {
                subject: facts.show(value),
                part_of,
                victim_of,
                ..self.contrast(traffic, &slice, &traffic.window)?
            };
            if seen.len() > 1 {
                explanation.notes.push(format!(
                    "It is in {} accounts, and this is its busiest; --where account= picks another.",
                    seen.len()
                ));
            }
            return Ok(explanation);
        }
        let names = |dim: Dim| -> Vec<String> {
            let (mut seen, names) = (Set::default(), active().flat_map(|traffic| chosen(traffic, dim)));
            names.filter(|(value, _)| *value != 0 && seen.insert(*value)).map(|(value, _)| facts.show(value)).collect()
        };
        let like = |dim: Dim| -> Vec<String> {
            names(dim).into_iter().filter(|known| known.to_lowercase().contains(&name.to_lowercase())).collect()
        };
        let similar = [Dim::Caller, Dim::Principal].map(like).into_iter().find(|it| !it.is_empty()).unwrap_or_default();
        if let [sole] = &similar[..] {
            return self.explain_caller(sole);
        }
        let callers = names(Dim::Caller);
        let findings: Vec<String> = self.detected.iter().map(|it| it.finding.id.clone()).collect();
        let list = |names: &[String]| if names.is_empty() { "none".into() } else { words::some_of(names, 5) };
        let (window, callers) = (self.dataset.scope.window, list(if similar.is_empty() { &callers } else { &similar }));
        bail!("`{name}` is no finding or caller in {window}. Findings: {}. Callers: {callers}", list(&findings))
    }
}
