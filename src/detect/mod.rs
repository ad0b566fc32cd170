//! From traffic to findings, with no I/O. `docs/detection.md` explains the method.
//!
//! Each kind of evidence raises suspicions. Those that share a cause are merged, and then written up.

mod budget;
mod cadence;
mod describe;
mod diff;
mod dominance;
mod errors;
mod explain;
mod history;
mod limits;
mod merge;
mod moved;
mod narrow;
mod peers;
mod picture;
mod silence;
mod stats;
mod surge;
mod suspicion;
mod thresholds;
mod throttling;
mod traffic;
mod victims;

use anyhow::Result;
use rayon::prelude::*;

pub use budget::Budget;
pub use diff::{Comparison, compare};
pub use explain::{Contrast, Explanation, explain};
pub use limits::Limits;
pub use suspicion::Slice;
pub use thresholds::Thresholds;
pub use traffic::{Cell, Scope, Traffic, step_for};

use crate::model::{Finding, Map, Set, Time, Window};
use suspicion::Suspicion;

/// Single calls, which only event logs have.
#[derive(Default)]
pub struct Samples {
    /// In order.
    pub times: Vec<Time>,
    pub resources: Map<String, u64>,
    pub messages: Map<String, u64>,
    /// With the id to look each up by.
    pub first: Option<(Time, String)>,
    pub last: Option<(Time, String)>,
}

impl Samples {
    /// Most calls first.
    fn ranked(counts: &Map<String, u64>) -> Vec<(&String, u64)> {
        let mut ranked: Vec<(&String, u64)> = counts.iter().map(|(name, calls)| (name, *calls)).collect();
        ranked.sort_unstable_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(b.0)));
        ranked
    }
}

pub trait CallLookup: Sync {
    /// The calls of these profiles in this stretch of time. None for more than a few hours, as they are read from the store.
    fn samples(&self, during: Window, profiles: &Set<u32>) -> Result<Samples>;
}

pub struct Settings<'a> {
    pub thresholds: &'a Thresholds,
    pub budgets: &'a [Budget],
    pub limits: &'a Limits,
}

/// One account under examination.
struct Case<'a> {
    traffic: &'a Traffic<'a>,
    /// Every account, this one included, since workloads move between them.
    everywhere: &'a [Traffic<'a>],
    thresholds: &'a Thresholds,
}

const EVIDENCE: [fn(&Case) -> Vec<Suspicion>; 5] =
    [peers::suspect, history::suspect, dominance::suspect, errors::suspect, silence::suspect];

pub struct Detected {
    pub finding: Finding,
    /// Which of the traffics it is in, which calls it is about, and over which bins.
    pub account: usize,
    pub slice: Slice,
    pub span: std::ops::Range<usize>,
}

/// Worst first.
pub fn detect(accounts: &[Traffic], settings: &Settings, lookup: &dyn CallLookup) -> Result<Vec<Detected>> {
    let budgeted: Vec<_> = settings.budgets.iter().map(|budget| budget.select(accounts)).collect();
    let examine = |(account, traffic): (usize, &Traffic)| {
        let case = Case { traffic, everywhere: accounts, thresholds: settings.thresholds };
        let mut suspicions = merge::merge(traffic, EVIDENCE.iter().flat_map(|suspect| suspect(&case)).collect());
        let unexplained = throttling::suspect(&case, &suspicions);
        suspicions.extend(unexplained);
        suspicions.extend(
            settings.budgets.iter().zip(&budgeted).filter_map(|(budget, selected)| budget.judge(traffic, selected)),
        );
        let write_up = |suspicion: Suspicion| {
            let finding = describe::describe(traffic, &suspicion, settings.limits, lookup)?;
            Ok(Detected { finding, account, slice: suspicion.slice, span: suspicion.span })
        };
        suspicions.into_iter().map(write_up).collect::<Result<Vec<_>>>()
    };
    let active = accounts.par_iter().enumerate().filter(|(_, traffic)| !traffic.window().is_empty());
    let mut all: Vec<Detected> = active.map(examine).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    all.sort_by(|a, b| {
        let weight = |it: &Detected| (it.finding.severity, it.finding.calls);
        weight(b).cmp(&weight(a)).then_with(|| a.finding.id.cmp(&b.finding.id))
    });
    Ok(all)
}
