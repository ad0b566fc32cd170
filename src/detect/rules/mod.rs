//! Each rule turns episodes into candidates, and declares which suppressions apply to them.

pub mod budget;
pub mod denied;
pub mod dominance;
pub mod errors;
pub mod fight;
pub mod growth;
pub mod harm;
pub mod limit;
pub mod peers;
pub mod silence;
pub mod stuck_namespace;
pub mod waste;

use anyhow::Result;

use super::candidate::Candidate;
use super::context::RuleContext;

type Rule = fn(&RuleContext) -> Result<Vec<Candidate>>;

/// The rules that find incidents in one account. Fights are looked for in all accounts at once. Budgets, limits and
/// waste are levels, and are judged once the incidents are known.
const RULES: [Rule; 9] = [
    growth::candidates,
    peers::candidates,
    dominance::candidates,
    errors::candidates,
    denied::denials,
    denied::retry_loops,
    silence::candidates,
    harm::candidates,
    stuck_namespace::candidates,
];

pub fn apply_all(context: &RuleContext) -> Result<Vec<Candidate>> {
    Ok(RULES.iter().map(|rule| rule(context)).collect::<Result<Vec<_>>>()?.concat())
}
