//! The calls of two datasets, with their callers named as if they were one.

use super::dataset::Dataset;
use crate::caller::organisation::Organisation;
use crate::caller::{self, Rule};
use crate::model::{Fact, Facts, LabelSet, Sym};
use crate::redact::Redactor;

/// Names the callers of both sides at once, since a fleet is only found from several generated names and each side may
/// have just one. Gives the joint facts, and each side's rows in its window. The redactor must know the names of both.
pub fn named_together(
    sides: [&Dataset; 2],
    rules: &[Rule],
    organisation: &Organisation,
    redactor: &Redactor,
) -> (Facts, [Vec<Fact>; 2]) {
    let mut facts = Facts::default();
    let rows = sides.map(|side| add_side(&mut facts, side));
    let mut calls_by_label_set = vec![0; facts.label_sets.len()];
    for fact in rows.iter().flatten() {
        calls_by_label_set[fact.label_set as usize] += fact.calls;
    }
    let accounts = organisation.name_accounts(&mut facts);
    caller::resolve(&mut facts, calls_by_label_set, rules);
    organisation.assign_owners(&mut facts);
    facts.seal(redactor.pseudonymizer(), accounts);
    (facts, rows)
}

/// Appends a side's label sets to `joint`. Gives the rows of its window, with their label sets numbered as in `joint`.
fn add_side(joint: &mut Facts, side: &Dataset) -> Vec<Fact> {
    let joint_symbols: Vec<Sym> = side.facts.names.iter().map(|name| joint.names.intern(name)).collect();
    let offset = joint.label_sets.len() as u32;
    for LabelSet(values) in &side.facts.label_sets {
        joint.label_sets.push(LabelSet(values.map(|value| joint_symbols[value as usize])));
    }
    let in_window = side.facts.rows.iter().filter(|fact| fact.time >= side.scope.window.start);
    in_window.map(|fact| fact.renumbered(fact.label_set + offset)).collect()
}
