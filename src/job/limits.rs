//! `limits`: how near each rate limit is.

use anyhow::Result;
use rayon::prelude::*;

use super::analyzer::Analyzer;
use crate::capacity::{BucketUse, in_use};
use crate::figures;
use crate::model::limits::Usage;
use crate::read::Catalog;
use crate::report::limits;
use crate::traffic::Traffic;

impl Analyzer<'_> {
    /// How near each rate limit is. The filter picks the buckets that have any of its calls, but all their calls count.
    pub fn usage(&self) -> Result<Usage> {
        let dataset = self.load_with(&Catalog::of(self.store, self.now)?, self.request.clone())?;
        let accounts = Traffic::of_every_account(&dataset.facts, &dataset.scope, None);
        let selected = self.filter.select(&dataset.facts);
        let has_selected_calls = |it: &BucketUse| it.points.iter().any(|point| selected[point.label_set as usize]);
        let uses_by_account = accounts
            .par_iter()
            .map(|traffic| in_use(traffic, &self.limits, &dataset, has_selected_calls))
            .collect::<Result<Vec<_>>>()?;
        let uses: Vec<BucketUse> = uses_by_account.into_iter().flatten().collect();
        let buckets = figures::replay_buckets(&uses, dataset.scope.window, &dataset)?;
        let coverages: Vec<_> = accounts.iter().filter(|it| !it.window.is_empty()).map(|it| &it.coverage).collect();
        let notes = dataset.notes.iter().cloned().chain(limits::not_known(&buckets, &coverages)).collect();
        Ok(Usage { window: dataset.scope.window, data_through: dataset.data_through, buckets, notes })
    }
}
