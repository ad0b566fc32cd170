//! What `explain` is asked about: a finding, one that a run once announced, or a caller.

use anyhow::{Result, bail};

use super::Analyzer;
use super::analyze::Analysis;
use super::reproduce_args::shell;
use super::tracked::{Tracked, subjects_of};
use crate::caller::agents::program;
use crate::figures::{self, Detected};
use crate::model::explain::Explanation;
use crate::model::findings::Digest;
use crate::model::{DAY, Dim, EMPTY, Filter, Finding, HOUR, Moment, Set, Sym};
use crate::read::{CallSearch, Catalog, Request};
use crate::report::notices;
use crate::series::Span;
use crate::traffic::{Slice, Traffic};
use crate::words;

const NAMES_SUGGESTED: usize = 5;

pub enum Explained {
    Calls(Box<Explanation>),
    /// The stored calls no longer show the finding, and this is what is remembered of it.
    Announced(Digest),
}

/// Where the window of an analysis ends.
#[derive(Clone, Copy, PartialEq)]
enum WindowEnd {
    /// Where the user's request ends.
    AsAsked,
    /// Where the announced finding was last seen.
    LastSeen,
}

impl Analyzer<'_> {
    /// Explains `subject`: a finding's id, or the name of a caller, principal, session or address. `announced` is its
    /// entry in the alert state, if it has one. If no stored calls show that finding, gives what the entry remembers.
    pub fn explain(&self, subject: &str, announced: Option<&Tracked>, athena_table: Option<&str>) -> Result<Explained> {
        let catalog = Catalog::of(self.store, self.now)?;
        let dataset = self.load_with(&catalog, self.for_detection())?;
        let mut analysis = self.analyze(&dataset)?;
        let Some(announced) = announced else {
            let explanation = analysis.explain_subject(subject)?;
            return Ok(analysis.finish(explanation, athena_table));
        };
        let shown = self.with_shown_names(announced, &dataset.facts);
        if let Some(explanation) = analysis.explain_announced(&shown, WindowEnd::AsAsked)? {
            return Ok(analysis.finish(explanation, athena_table));
        }

        // It is not in this window, so look at the one that ends where it was last seen.
        // A `--since` that is a length moves with that end; one that is a fixed time cannot.
        let since = self.request.since.filter(|since| matches!(since, Moment::Ago(_)));
        let until_last_seen = Request { since, until: Some(shown.last_seen), ..self.for_detection() };
        let earlier = self.load_with(&catalog, until_last_seen)?;
        let earlier_analysis = self.analyze(&earlier)?;
        let shown_earlier = self.with_shown_names(announced, &earlier.facts);
        if let Some(explanation) = earlier_analysis.explain_announced(&shown_earlier, WindowEnd::LastSeen)? {
            return Ok(earlier_analysis.finish(explanation, athena_table));
        }
        Ok(Explained::Announced(Digest {
            window: dataset.scope.window,
            data_through: dataset.data_through,
            findings: vec![shown_earlier.digest_entry(dataset.scope.window, self.now, &dataset.facts.directory)],
            movers: Vec::new(),
            has_past: false,
            notes: vec![notices::NO_LONGER_IN_CALLS.into()],
        }))
    }
}

/// Where the store has only counts, the command that asks Athena for the last day's calls by minute and address.
fn drill_down(Explanation { window, drill_down_name, .. }: &Explanation, table: Option<&str>) -> Option<String> {
    let end = window.end.ceil(HOUR);
    let since = (end - DAY).max(window.start.floor(HOUR)).to_string();
    let until = end.to_string();
    let table = table.unwrap_or("DATABASE.TABLE");
    let drill_down_flag = format!("--drill-down={}", drill_down_name.as_ref()?);
    Some(shell(["apihog", "athena", "--table", table, "--since", &since, "--until", &until, &drill_down_flag]))
}

/// A value of a dimension, with its calls in one account.
struct AccountValue<'a> {
    traffic: &'a Traffic<'a>,
    value: Sym,
    calls: f64,
}

impl Analysis<'_> {
    /// Adds the drill-down command and the dataset's notes.
    fn finish(&self, mut explanation: Explanation, athena_table: Option<&str>) -> Explained {
        explanation.drill_down = drill_down(&explanation, athena_table).map(|it| self.analyzer.redactor.apply(&it));
        explanation.notes.splice(..0, self.dataset.notes.iter().cloned());
        Explained::Calls(explanation.into())
    }

    fn explain_subject(&mut self, subject: &str) -> Result<Explanation> {
        match self.adopt_announced_ids_and_find(subject)? {
            Some(at) => self.explain_finding(&self.detected[at]),
            None => self.explain_caller(subject),
        }
    }

    fn explain_finding(&self, Detected { finding, parts, .. }: &Detected) -> Result<Explanation> {
        let lead = &parts[0];
        Ok(Explanation {
            subject: finding.who().unwrap_or(&finding.operation).to_owned(),
            finding: Some(finding.clone()),
            ..self.explain_slice(&self.accounts[lead.account], &lead.slice, lead.span())?
        })
    }

    /// The detected finding that has the id of `announced`, or else one of the same cause.
    fn detected_as(&self, announced: &Tracked, window_end: WindowEnd) -> Option<&Detected> {
        if let Some(with_its_id) = self.detected.iter().find(|it| it.finding.id == announced.id) {
            return Some(with_its_id);
        }
        // A resolved finding's cause may have come back since, as a new incident. Only a window that ends where the
        // finding was last seen rules that out.
        let may_show_later_incident = !announced.is_open() && window_end != WindowEnd::LastSeen;
        if may_show_later_incident {
            return None;
        }
        self.detected.iter().find(|it| announced.is_same_cause(&it.finding, &subjects_of(&self.accounts, it)))
    }

    /// Explains the finding of `announced`, with that entry's id, status and history. `None` if this analysis does not
    /// show it.
    fn explain_announced(&self, announced: &Tracked, window_end: WindowEnd) -> Result<Option<Explanation>> {
        let Some(detected) = self.detected_as(announced, window_end) else { return Ok(None) };
        let is_looking_back = window_end == WindowEnd::LastSeen;
        let mut explanation = Explanation { history: announced.history.clone(), ..self.explain_finding(detected)? };
        if let Some(finding) = &mut explanation.finding {
            finding.id = announced.id.clone();
            finding.status = Some(announced.status);
            if is_looking_back && !announced.is_open() {
                finding.ongoing = Some(false);
                finding.ended = finding.ended.or(Some(announced.last_seen));
            }
        }
        if is_looking_back {
            explanation.notes.push(notices::as_last_seen(announced.last_seen));
        }
        Ok(Some(explanation))
    }

    fn explain_slice(&self, traffic: &Traffic, slice: &Slice, span: &Span) -> Result<Explanation> {
        figures::explain(traffic, slice, span, self.analyzer.thresholds, self.dataset)
    }

    /// Whether the `detected` finding includes any calls that the culprit of `slice` made in the account of `traffic`.
    fn finding_includes_culprit(&self, detected: &Detected, traffic: &Traffic, slice: &Slice) -> bool {
        let parts_in_account = detected.parts.iter().filter(|part| std::ptr::eq(&self.accounts[part.account], traffic));
        // A part that names no caller, such as throttling, has every caller's calls, and so would include anybody.
        let with_a_caller = parts_in_account.filter(|part| part.names_caller());
        let mut points = with_a_caller.flat_map(|part| part.slice.points(traffic));
        points.any(|point| slice.is_culprit(traffic.label_set(point)))
    }

    fn findings_where(&self, holds: impl Fn(&Detected) -> bool) -> Vec<Finding> {
        self.detected.iter().filter(|it| holds(it)).map(|it| it.finding.clone()).collect()
    }

    /// Explains the caller, principal, session, address or agent called `name`, in its busiest account. Part of a name
    /// will do, if only one caller or principal has it.
    fn explain_caller(&self, name: &str) -> Result<Explanation> {
        for dim in [Dim::Caller, Dim::Principal, Dim::Session, Dim::SourceIp, Dim::ShortAgent] {
            let in_each_account = self.values_named(name, dim);
            let Some(busiest) = in_each_account.iter().max_by(|a, b| a.calls.total_cmp(&b.calls)) else { continue };
            let mut explanation = self.explain_value(busiest, dim)?;
            let accounts = in_each_account.len();
            if accounts > 1 {
                let note =
                    format!("It is in {accounts} accounts, and this is its busiest; --where account= picks another.");
                explanation.notes.push(note);
            }
            return Ok(explanation);
        }
        match &self.names_containing(name)[..] {
            [only] => self.explain_caller(only),
            similar => bail!(self.not_found_message(name, similar)?),
        }
    }

    /// Explains the calls that have this value of `dim`, and that are by the caller that makes most such calls.
    fn explain_value(&self, &AccountValue { traffic, value, .. }: &AccountValue, dim: Dim) -> Result<Explanation> {
        let with_value = traffic.points.iter().filter(|point| traffic.label_set(point)[dim] == value);
        let caller = traffic.top_value(with_value, &traffic.window, Dim::Caller);
        let mut matchers = vec![(Dim::Caller, caller), (dim, value)];
        // The two are the same if `dim` is itself the caller.
        matchers.dedup();
        let slice = Slice { matchers, ..Slice::default() };
        Ok(Explanation {
            subject: self.dataset.facts.show(value),
            part_of: self.findings_where(|it| self.finding_includes_culprit(it, traffic, &slice)),
            victim_of: self.findings_where(|it| it.victims.contains(&(traffic.account, caller))),
            ..self.explain_slice(traffic, &slice, &traffic.window)?
        })
    }

    /// The values of `dim` among an account's selected calls, busiest first, without the empty one.
    fn values<'t>(&self, traffic: &'t Traffic, dim: Dim) -> impl Iterator<Item = AccountValue<'t>> + use<'t> {
        let selected = traffic.points.iter().filter(|point| self.selected[point.label_set as usize]);
        let known = traffic.split(selected, &traffic.window, dim).into_iter().filter(|(value, _)| *value != EMPTY);
        known.map(move |(value, calls)| AccountValue { traffic, value, calls })
    }

    /// One for each account in which `name` is a value of `dim`.
    fn values_named(&self, name: &str, dim: Dim) -> Vec<AccountValue<'_>> {
        let facts = &self.dataset.facts;
        let is_named = |it: &AccountValue| {
            let is_its_program = dim == Dim::ShortAgent && program(facts.name(it.value)).eq_ignore_ascii_case(name);
            facts.name(it.value).eq_ignore_ascii_case(name) || facts.show(it.value) == name || is_its_program
        };
        self.accounts.iter().filter_map(|traffic| self.values(traffic, dim).find(is_named)).collect()
    }

    /// The distinct shown values of `dim`, in all accounts.
    fn names(&self, dim: Dim) -> Vec<String> {
        let mut seen = Set::default();
        let values = self.accounts.iter().flat_map(|traffic| self.values(traffic, dim));
        values.filter(|it| seen.insert(it.value)).map(|it| self.dataset.facts.show(it.value)).collect()
    }

    /// The callers' names that contain `part` or, failing that, the principals'.
    fn names_containing(&self, part: &str) -> Vec<String> {
        let part = part.to_lowercase();
        let matching =
            |dim: Dim| Vec::from_iter(self.names(dim).into_iter().filter(|it| it.to_lowercase().contains(&part)));
        let callers = matching(Dim::Caller);
        if callers.is_empty() { matching(Dim::Principal) } else { callers }
    }

    /// The error message for an unknown `name`, which suggests what may have been meant: the `similar` names of
    /// callers, if there are any.
    fn not_found_message(&self, name: &str, similar: &[String]) -> Result<String> {
        if let Some(command) = self.command_for_calls(name)? {
            return Ok(format!(
                "`{name}` is not a finding or a caller, but there are calls with that id or resource. See them with: {command}"
            ));
        }
        let list =
            |names: &[String]| if names.is_empty() { "none".into() } else { words::some_of(names, NAMES_SUGGESTED) };
        let findings = list(&Vec::from_iter(self.detected.iter().map(|it| it.finding.id.clone())));
        let callers = if similar.is_empty() { list(&self.names(Dim::Caller)) } else { list(similar) };
        let window = self.dataset.scope.window;
        Ok(format!("there is no finding or caller `{name}` in {window}. Findings: {findings}. Callers: {callers}"))
    }

    /// The `calls` command that lists the calls of `name`, if that is an event id or a resource.
    fn command_for_calls(&self, name: &str) -> Result<Option<String>> {
        let analyzer = self.analyzer;
        let dataset = self.dataset;
        let catalog = Catalog::of(analyzer.store, analyzer.now)?;
        let whole_store = catalog.extent().unwrap_or_default();
        let is_event_id = catalog.hour_of_event(name, whole_store)?.is_some();
        if is_event_id {
            return Ok(Some(analyzer.reproduce_args.calls(&[name])));
        }
        // The `*` allows for a call that gives the resource as an ARN or a path.
        let condition = format!("resource=*{name}");
        let filter = &Filter::parse(&[&condition]).map_err(anyhow::Error::msg)?;
        let found = dataset.latest_calls(&CallSearch { query: dataset.everything(), filter, id: None, limit: 1 })?;
        Ok((!found.is_empty()).then(|| analyzer.reproduce_args.calls(&["--where", &condition])))
    }
}
