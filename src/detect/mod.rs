//! From traffic to causes, with no I/O and no sentences. `docs/detection.md` explains the method.
//!
//! ```text
//! traffic → series → episodes → evidence → candidates → excuses → causes
//! ```

mod candidate;
mod causes;
mod elsewhere;
mod evidence;
mod excuses;
pub mod fixed;
mod lookup;
mod moves;
pub mod series;
pub mod slice;
mod stretches;
mod thresholds;
mod traffic;
mod victims;

use anyhow::Result;
use rayon::prelude::*;

pub use candidate::{Candidate, is_throttled};
pub use causes::Cause;
pub use evidence::budget::Budget;
pub use evidence::peers::CLEAR_GAP;
pub use excuses::MORE_MEMBERS;
pub use lookup::{Ask, CallLookup, Samples, ranked};
pub use slice::Slice;
pub use thresholds::Thresholds;
pub use traffic::{Cell, Scope, Traffic};
pub use victims::{bucket_of, is_newly_throttled, newly_throttled, victims};

use candidate::Case;
use elsewhere::Elsewhere;

/// Every cause, the excused ones too.
pub fn detect(
    accounts: &[Traffic],
    thresholds: &Thresholds,
    budgets: &[Budget],
    lookup: &dyn CallLookup,
) -> Result<Vec<Cause>> {
    let elsewhere = &Elsewhere::default();
    let case = |(account, traffic)| Case { account, traffic, everywhere: accounts, elsewhere, thresholds, lookup };
    let cases: Vec<Case> = accounts.iter().enumerate().map(case).filter(|it| !it.traffic.window.is_empty()).collect();
    let examine = |case: &Case| Ok(causes::merge_by_caller(accounts, evidence::gather(case)?));
    let mut candidates = cases.par_iter().map(examine).collect::<Result<Vec<_>>>()?.concat();

    look_up(accounts, candidates.iter_mut().filter(|it| it.is_loud()).collect(), lookup)?;
    let mut causes = causes::join(accounts, candidates);
    // One that was too small alone may now lead a cause.
    let leads = causes.iter_mut().filter(|cause| cause.len() > 1).map(|cause| &mut cause[0]);
    look_up(accounts, leads.filter(|it| it.is_loud() && it.samples[2].last.is_none()).collect(), lookup)?;
    for budget in budgets {
        causes.extend(budget.judge(&cases)?.into_iter().map(|candidate| vec![candidate]));
    }
    Ok(causes)
}

fn look_up(accounts: &[Traffic], candidates: Vec<&mut Candidate>, lookup: &dyn CallLookup) -> Result<()> {
    let asks: Vec<Ask> = candidates.par_iter().flat_map_iter(|it| it.questions(&accounts[it.account])).collect();
    let places = candidates.into_iter().flat_map(|candidate| &mut candidate.samples);
    places.zip(lookup.samples(&asks)?).for_each(|(place, samples)| *place = samples);
    Ok(())
}
