//! `cost`: what the calls cost.

use anyhow::Result;

use super::analyzer::Analyzer;
use crate::figures;
use crate::model::cost::Bill;
use crate::read::{Catalog, Request};
use crate::report::cost;

impl Analyzer<'_> {
    pub fn bill(&self) -> Result<Bill> {
        let catalog = Catalog::of(self.store, self.now)?;
        // The bill is compared with the period of the same length before the window.
        let history = catalog.window(&self.request)?.length();
        let dataset = self.load_with(&catalog, Request { history, ..self.request.clone() })?;
        let selected = dataset.summable(&self.filter);
        let bill = figures::bill(&dataset.facts, dataset.scope.window, &selected, &self.prices);
        let left_out = cost::left_out(&bill, dataset.scope.has_assumed_period());
        let notes = dataset.notes.iter().cloned().chain(self.filter_note()).chain(left_out).collect();
        Ok(Bill { data_through: dataset.data_through, notes, ..bill })
    }
}
