//! From the store to facts: only what the question needs, and each call once.
//!
//! ```text
//! request, catalog → exports, chosen among → plan → events → counts against events → callers → dataset
//! ```

mod builder;
mod catalog;
mod clusters;
mod dataset;
mod events;
mod exports;
mod joint;
mod overlap;
mod plan;
mod request;
mod samples;

use anyhow::Result;

pub use catalog::Catalog;
pub use dataset::Dataset;
pub use joint::named_together;
pub use request::{Request, Rows};
pub use samples::logged_id;

use crate::caller::organisation::Organisation;
use crate::caller::{self, Resolution, Rule};
use crate::detect::Scope;
use crate::model::{Fact, HOUR, Set, Window};
use crate::redact::Redactor;
use builder::Builder;
use plan::Plan;
use request::Columns;

pub fn load<'a>(
    catalog: &Catalog<'a>,
    request: &Request,
    rules: &[Rule],
    organisation: &Organisation,
    redactor: &Redactor,
) -> Result<Dataset<'a>> {
    let (asked, columns) =
        (catalog.window(request)?, Columns::new(request, rules, redactor.is_on(), catalog.has_clusters()));
    let (mut builder, mut notes) = (Builder::default(), catalog.freshness(asked));
    let mut counts = exports::choose(catalog, request, &columns, asked, &mut builder)?;
    let pruned: Vec<Window> = catalog.pruned_hours().filter(|hour| hour.overlaps(asked)).collect();
    let window = pruned.iter().copied().fold(counts.window, Window::hull);
    if window != asked {
        notes.push(format!("The window was widened from {asked}, because counts are never split."));
    }
    let plan = Plan::new(catalog, request, &columns, window, !counts.exports.is_empty());
    notes.extend(plan.what_pruning_hides());
    tracing::info!(%window, hourly_files = plan.steps.len(), exports = counts.exports.len(), "loading");
    let is_partial = events::read(catalog.store, &plan, &mut builder)?;

    let mut settlement = overlap::against_events(&mut counts.exports, &mut builder, window);
    let Builder { mut facts, mut ids, earlier, .. } = builder;
    counts.exports.into_iter().for_each(|export| export.add_to(&mut facts.rows));
    ids.resize(if plan.with_ids { facts.rows.len() } else { 0 }, 0);
    notes.append(&mut counts.notes);
    notes.append(&mut settlement.notes);
    let as_hours = |fact: &Fact| fact.span().hull(Window::starting(fact.time.floor(HOUR), HOUR));
    let covered: Set<Window> = match (request.rows, is_partial) {
        (None, _) => Set::default(),
        (_, true) => plan.steps.iter().map(|step| step.hour()).collect(),
        (_, false) => facts.rows.iter().map(as_hours).collect(),
    };

    tracing::info!(rows = facts.rows.len(), "naming callers");
    let logged_accounts = clusters::tell_apart(&mut facts);
    let accounts = organisation.name_accounts(&mut facts);
    let Resolution { recognised, renamings } = caller::resolve(&mut facts, earlier, rules, request.with_renamings);
    organisation.give_to_owners(&mut facts);
    if redactor.is_on() {
        caller::people::teach(redactor, &facts);
        logged_accounts.values().for_each(|name| redactor.learn_account(facts.name(*name)));
        notes.iter_mut().for_each(|note| *note = redactor.apply(note));
    }
    facts.seal(redactor.disguise(), accounts);
    Ok(Dataset {
        facts,
        scope: Scope {
            window,
            snapshots: settlement.snapshots,
            without_errors: settlement.without_errors,
            arriving_from: catalog.arriving_from(request),
            is_filtered: request.is_filtered,
        },
        notes,
        data_through: catalog.data_through(),
        is_partial,
        recognised,
        renamings,
        ids,
        covered,
        untotalled: settlement.untotalled,
        logged_accounts,
        store: catalog.store,
        plan,
    })
}
