//! List prices, from `data/prices.toml` and the user's own file.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use crate::model::{Dim, Facts, Filter, LabelSet, Map};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub name: String,
    #[serde(rename = "where")]
    filter: Filter,
    /// Without it, the calls are billed at a price that the log cannot tell.
    pub usd: Option<f64>,
    #[serde(default = "one")]
    pub per: u64,
    /// The optional charge that this price is for, such as `guardduty`. It applies only if `cost.on` names it. `None`
    /// for the price of the request itself.
    #[serde(rename = "when")]
    charge: Option<String>,
    pub source: Option<String>,
    pub date: Option<toml::value::Datetime>,
}

fn one() -> u64 {
    1
}

impl Price {
    pub fn of_one_call(&self) -> f64 {
        self.usd.unwrap_or(0.0) / self.per as f64
    }
}

#[derive(Debug)]
pub struct Prices {
    /// Those that apply, the user's first.
    pub entries: Vec<Price>,
    /// The charges for each logged event that the config does not switch on.
    pub switched_off_charges: Vec<String>,
}

/// Reads a TOML file of prices. Fails on one with a bad amount, or with a filter that hourly history cannot answer.
fn parse(text: &str) -> Result<Vec<Price>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        #[serde(default)]
        price: Vec<Price>,
    }
    let prices = toml::from_str::<File>(text)?.price;
    for Price { name, filter, usd, per, .. } in &prices {
        ensure!(
            usd.is_none_or(|usd| usd >= 0.0 && usd.is_finite()) && *per > 0,
            "`{name}` needs a `usd` of 0 or more, and a `per` above 0"
        );
        if let Some(dim) = filter.dims().find(|dim| dim.is_detail() || matches!(dim, Dim::Session | Dim::SourceIp)) {
            bail!("`{name}` uses `{dim}`, which hourly history does not keep whole");
        }
    }
    Ok(prices)
}

impl Prices {
    /// The user's `overrides`, and then the built-in prices. A price for logging an event applies only if the name of
    /// its charge is in `on`.
    pub fn new(overrides: &str, on: &[String]) -> Result<Prices> {
        let mut entries = parse(overrides)?;
        entries.extend(parse(include_str!("../../data/prices.toml"))?);
        let charges: BTreeSet<String> = entries.iter().filter_map(|price| price.charge.clone()).collect();
        if let Some(unknown) = on.iter().find(|name| !charges.contains(*name)) {
            bail!("cost.on has `{unknown}`, which is not one of {}", Vec::from_iter(charges).join(", "));
        }
        entries.retain(|price| price.charge.as_ref().is_none_or(|charge| on.contains(charge)));
        Ok(Prices {
            entries,
            switched_off_charges: charges.into_iter().filter(|charge| !on.contains(charge)).collect(),
        })
    }

    /// What a call of this label set costs, in dollars.
    pub fn of_one_call(&self, price_index: &PriceIndex, label_set: u32) -> f64 {
        price_index.entries_of(label_set).iter().map(|&at| self.entries[at].of_one_call()).sum()
    }

    /// Finds the entries that apply to each label set. Label sets that are the same in every dimension that a price
    /// filters on are matched only once.
    pub fn index(&self, facts: &Facts) -> PriceIndex {
        let mut matchers: Vec<_> = self.entries.iter().map(|price| price.filter.matcher()).collect();
        let mut filtered_dims: Vec<Dim> = self.entries.iter().flat_map(|price| price.filter.dims()).collect();
        filtered_dims.sort_unstable();
        filtered_dims.dedup();

        let mut lists: Vec<Vec<usize>> = Vec::new();
        let mut list_by_label_set = Vec::with_capacity(facts.label_sets.len());
        let mut list_by_values = Map::<Vec<_>, u32>::default();
        let mut values = Vec::new();
        for label_set in &facts.label_sets {
            values.clear();
            values.extend(filtered_dims.iter().map(|dim| label_set[*dim]));
            let list_number = *list_by_values.entry_ref(&values[..]).or_insert_with(|| {
                let next_number = lists.len() as u32;
                lists.push(self.applying_entries(&mut matchers[..], facts, label_set));
                next_number
            });
            list_by_label_set.push(list_number);
        }
        PriceIndex { list_by_label_set, lists }
    }

    /// The positions of the entries that apply to a call: the first that matches for the request itself, and the
    /// first for each optional charge, such as `guardduty`. `matchers` has one test for each entry.
    fn applying_entries(
        &self,
        matchers: &mut [impl FnMut(&Facts, &LabelSet) -> bool],
        facts: &Facts,
        label_set: &LabelSet,
    ) -> Vec<usize> {
        let mut charges_priced = BTreeSet::new();
        let mut applying = Vec::new();
        for (at, matches) in matchers.iter_mut().enumerate() {
            if !matches(facts, label_set) {
                continue;
            }
            // The request itself has the charge `None`.
            let is_first_of_its_charge = charges_priced.insert(&self.entries[at].charge);
            if is_first_of_its_charge {
                applying.push(at);
            }
        }
        applying
    }
}

/// Which entries apply to each label set. Few label sets differ in that.
pub struct PriceIndex {
    /// For each label set, a position in `lists`.
    list_by_label_set: Vec<u32>,
    /// Each holds positions in [`Prices::entries`].
    lists: Vec<Vec<usize>>,
}

impl PriceIndex {
    /// The positions in [`Prices::entries`] of the prices that apply to this label set.
    pub fn entries_of(&self, label_set: u32) -> &[usize] {
        &self.lists[self.list_by_label_set[label_set as usize] as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_price_has_a_source_and_a_date() {
        for price in parse(include_str!("../../data/prices.toml")).unwrap().iter().filter(|it| it.usd > Some(0.0)) {
            assert!(price.source.is_some() && price.date.is_some(), "{}", price.name);
        }
    }
}
