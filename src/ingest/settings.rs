//! What the user says about the inputs.

use std::time::Duration;

use crate::format::{ColumnOverride, DateOrder, Hints};
use crate::model::{Period, Provider, Time};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub account: Option<String>,
    pub period: Option<Period>,
    pub as_of: Option<Time>,
    /// The name that counts are kept under.
    pub source: Option<String>,
    pub columns: Vec<ColumnOverride>,
    pub date_order: Option<DateOrder>,
    pub provider: Option<Provider>,
    /// How long the history of a trail may take to read.
    pub time_for_history: Duration,
    /// Whether this is a scheduled job, such as a nightly `run`, which should not repeat a warning every night.
    pub unattended: bool,
}

impl Settings {
    pub(super) fn hints(&self) -> Hints<'_> {
        let Settings { account, columns, date_order, provider, .. } = self;
        Hints {
            account: account.as_deref(),
            columns,
            date_order: *date_order,
            provider: *provider,
            keeps_originals: false,
        }
    }

    /// The settings that affect how an input is read, as text. It goes into the ledger, so a change causes rereading.
    pub(super) fn fingerprint(&self) -> String {
        let columns: Vec<String> = self.columns.iter().map(ToString::to_string).collect();
        let period_micros = self.period.map(|period| period.0);
        let as_of_micros = self.as_of.map(|time| time.0);
        let date_order = self.date_order.map(|order| order as i64);
        let json = serde_json::json!([self.account, self.source, [period_micros, as_of_micros, date_order], columns]);
        // Existing ledgers depend on this exact text. The provider follows the JSON, so it adds nothing when unset.
        json.to_string() + self.provider.map_or("", Provider::name)
    }
}
