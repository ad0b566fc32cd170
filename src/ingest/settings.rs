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
    /// For the nightly run, where a remark that is the same every night is noise.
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
        let times = [self.period.map(|it| it.0), self.as_of.map(|it| it.0), self.date_order.map(|it| it as i64)];
        let provider = self.provider.map_or("", Provider::name);
        serde_json::json!([self.account, self.source, times, columns]).to_string() + provider
    }
}
