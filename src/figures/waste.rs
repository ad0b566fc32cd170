//! Groups of avoidable calls as rows that can be shown, by themselves or with a finding.

use std::cmp::Reverse;

use anyhow::Result;

use super::events::few_resources;
use super::finding::Detected;
use super::savings::LEAST_SAVING;
use crate::caller::agents::program;
use crate::capacity::Limits;
use crate::detect::Candidate;
use crate::model::waste::{FindingWaste, LimitFreed, WasteRow};
use crate::model::{Dim, EMPTY, Facts, Kind, LabelSet, Map, SECOND, Severity, Sym, Tenant, ratio, to_seconds};
use crate::traffic::{CallLookup, CallQuery, Traffic, ranked};
use crate::waste::{Operations, Programs, Symptom, WasteGroup};

/// Each row that is looked up may cost the reading of an hour's calls.
const ROWS_LOOKED_UP: usize = 50;

type GroupsByCaller<'g> = Map<(Tenant, Sym), Vec<&'g WasteGroup>>;

/// What a row is made from, besides its group.
pub struct RowMaker<'a> {
    pub facts: &'a Facts,
    pub operations: &'a Operations,
    pub programs: &'a Programs,
    pub limits: &'a Limits,
}

impl RowMaker<'_> {
    /// A row for each group. Only the first rows name their resources and messages.
    pub fn rows(&self, groups: &[WasteGroup], lookup: &dyn CallLookup) -> Result<Vec<WasteRow>> {
        let mut rows: Vec<WasteRow> = groups.iter().map(|group| self.row(group)).collect();
        let query_of = |group: &WasteGroup| CallQuery {
            during: group.example.span,
            label_sets: group.label_sets.iter().copied().collect(),
        };
        let queries: Vec<CallQuery> = groups.iter().take(ROWS_LOOKED_UP).map(query_of).collect();
        for (row, samples) in rows.iter_mut().zip(lookup.samples(&queries)?) {
            row.resources = few_resources(&samples).into_iter().map(|name| self.facts.show_value(name)).collect();
            row.message = ranked(&samples.messages).first().map(|(text, _)| self.facts.show_value(text));
        }
        Ok(rows)
    }

    fn row(&self, group: &WasteGroup) -> WasteRow {
        let facts = self.facts;
        let key = group.key;
        let example = &group.example;
        let Tenant { provider, account } = key.tenant;
        let label_set = &facts.label_sets[example.label_set as usize];
        let culprit_names = [
            program(facts.name(label_set[Dim::ShortAgent])),
            facts.name(key.caller),
            facts.name(label_set[Dim::Principal]),
        ];
        WasteRow {
            provider: facts.show(provider),
            account: facts.show(account),
            account_name: facts.directory.name(facts.shown(account)),
            caller: facts.show(key.caller),
            team: facts.show_if_known(label_set[Dim::Team]),
            operation: facts.show(key.operation),
            pattern: key.pattern,
            suspected: key.is_suspected,
            calls: group.calls,
            avoidable_calls: group.avoidable_calls,
            on_behalf_calls: group.on_behalf_calls,
            seconds: (group.micros > 0).then(|| to_seconds(group.micros)),
            share_of_server_time: group.share_of_server_time(),
            usd_per_month: (group.usd_per_month > 0.0).then_some(group.usd_per_month),
            rate_limit: self.limit_freed(group),
            error: facts.show_if_known(label_set[Dim::Error]),
            message: None,
            request: facts.show_if_known(example.request),
            resources: Vec::new(),
            last_seen: example.span.end,
            setting: self.programs.setting(culprit_names, facts.name(key.operation), &[Symptom::Waste(key.pattern)]),
            remedy: example.remedy,
            per_member: group.per_member,
            guidance: self.operations.behaviour(facts.name(key.operation)).guidance,
        }
    }

    /// The operation's rate limit, and the share of it that the group's avoidable calls take in their busiest hour.
    fn limit_freed(&self, group: &WasteGroup) -> Option<LimitFreed> {
        // Time and region only break ties, so that the order of the input never shows.
        let busiest = group.hours.iter().max_by_key(|hour| (hour.calls, hour.span, self.facts.name(hour.region)))?;
        let limit = self.limits.of(self.facts, &LabelSet::of_operation(group.key.operation, busiest.region))?;
        let calls_a_second = ratio(busiest.calls as f64, (busiest.span.length() / SECOND) as f64);
        Some(LimitFreed { per_second: limit.per_second, share: calls_a_second / limit.per_second })
    }

    /// Gives each finding that is a warning or worse the avoidable calls of its culprits. A finding of waste also gets
    /// the cost of those calls. `groups` are of the last day. Groups that are only suspected are left out.
    pub fn add_to_findings(&self, accounts: &[Traffic], detected: &mut [Detected], groups: &[WasteGroup]) {
        let mut by_caller: GroupsByCaller = Map::default();
        for group in groups.iter().filter(|group| !group.key.is_suspected) {
            by_caller.entry((group.key.tenant, group.key.caller)).or_default().push(group);
        }
        for Detected { finding, parts, .. } in detected.iter_mut().filter(|it| it.finding.severity > Severity::Info) {
            let its_groups = groups_of_cause(accounts, parts, &by_caller);
            let Some(main_group) = its_groups.first() else { continue };
            finding.pattern = Some(main_group.key.pattern);
            if finding.kind == Kind::Waste {
                let usd: f64 = its_groups.iter().map(|group| group.usd_per_month).sum();
                finding.usd_per_month = (usd > LEAST_SAVING).then_some(usd);
            }
            let avoidable_rates =
                its_groups.iter().map(|group| ratio(group.avoidable_calls as f64, group.logged_hours));
            let avoidable_per_hour: f64 = avoidable_rates.sum();
            let impact = parts.iter().find_map(|part| part.waste_impact);
            finding.waste = Some(FindingWaste {
                avoidable_per_hour,
                impact,
                rows: its_groups.into_iter().map(|group| self.row(group)).collect(),
            });
        }
    }
}

/// The groups that belong with a cause's culprits, each once.
fn groups_of_cause<'g>(
    accounts: &[Traffic],
    cause: &[Candidate],
    by_caller: &GroupsByCaller<'g>,
) -> Vec<&'g WasteGroup> {
    let mut groups: Vec<&WasteGroup> = Vec::new();
    for candidate in cause.iter().filter(|candidate| candidate.is_culprit()) {
        let traffic = &accounts[candidate.account];
        let caller = candidate.slice.caller().unwrap_or(EMPTY);
        let Some(of_caller) = by_caller.get(&(traffic.tenant(), caller)) else { continue };
        for group in groups_about(candidate, of_caller) {
            if groups.iter().all(|known| known.key != group.key) {
                groups.push(group);
            }
        }
    }
    groups
}

/// Whether the group has calls of one of `candidate`'s operations during its incident.
fn is_about(candidate: &Candidate, group: &WasteGroup) -> bool {
    candidate.kind != Kind::Silence
        && candidate.slice.operations.contains(&group.key.operation)
        && group.hours.iter().any(|hour| hour.span.overlaps(candidate.time))
}

/// The caller's groups that belong with `candidate`, with those of the main operation first. A candidate that reports
/// the caller's waste gets all the groups. Any other gets only the groups in its incident.
fn groups_about<'g>(candidate: &Candidate, of_caller: &[&'g WasteGroup]) -> Vec<&'g WasteGroup> {
    let mut groups = of_caller.to_vec();
    // `waste_impact` is set on whichever candidates report the caller's waste, even if another rule raised them.
    let reports_callers_waste = candidate.waste_impact.is_some();
    if !reports_callers_waste {
        groups.retain(|group| is_about(candidate, group));
    }
    let is_of_main_operation = |group: &WasteGroup| group.key.operation == candidate.slice.operation();
    groups.sort_by_key(|group| Reverse(is_of_main_operation(group)));
    groups
}
