//! The result of `limits`.

use anyhow::Result;
use serde_json::json;

use super::document::{Document, LabelledLines};
use super::json::MergedJson;
use super::limits_sentences::{self as sentences, rate, share_of_limit};
use super::{Printable, labels};
use crate::model::limits::{Bucket, Usage};
use crate::model::report::{Coverage, Table};
use crate::words::plural;

/// At most this many limits get more than a row.
const MOST_IN_DETAIL: usize = 3;
/// A limit with this share in use is near to being reached.
const NEAR_LIMIT_SHARE: f64 = 0.5;

impl Printable for Usage {
    fn document(&self, limit: usize) -> Document {
        let mut document = Document::default();
        document.title(title(self, limit));
        for bucket in in_detail(self) {
            document.verdict(None, sentences::summary(bucket));
            let mut fields = LabelledLines::default();
            fields.add("in", sentences::place(bucket));
            fields.add("limit", sentences::limit(bucket));
            fields.add("busiest", sentences::sustained(bucket));
            fields.lines.extend(sentences::details(bucket).lines);
            document.fields(fields);
        }
        if self.buckets.len() > 1 {
            document.table(overview(self, limit));
        }
        document.notes(&self.notes);
        document
    }

    fn json(&self, _: usize) -> Result<String> {
        let with_summary = |bucket| MergedJson { data: bucket, extra: json!({"summary": sentences::summary(bucket)}) };
        let buckets: Vec<_> = self.buckets.iter().map(with_summary).collect();
        super::json(&MergedJson { data: self, extra: json!({"buckets": buckets}) })
    }

    fn rows(&self, _: usize) -> Table {
        let row = |it: &Bucket| {
            json!([
                it.account,
                it.account_name,
                it.region,
                it.principal,
                it.operations.join(" "),
                it.per_second,
                it.observed.is_some(),
                it.sustained_per_second,
                it.used,
                it.peak_per_second,
                it.peak_used,
                it.throttled,
                it.full_at,
                it.peak_full_at
            ])
        };
        let columns = "account account_name region principal operations per_second observed sustained_per_second used peak_per_second peak_used throttled full_at peak_full_at";
        Table::new(&Vec::from_iter(columns.split(' ')), self.buckets.iter().map(row))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// What the input cannot tell.
pub fn not_known(buckets: &[Bucket], accounts: &[&Coverage]) -> Vec<String> {
    let mut notes = Vec::new();
    if accounts.iter().any(|it| !it.has_times) {
        notes.push("An export has no times, so its use is an average over all of it, and its busiest hour was higher.");
    }
    if buckets.iter().any(|it| it.peak_per_second.is_none()) {
        notes.push("Counts hide bursts, which can be throttled far under the sustained limit. A peak needs events.");
    }
    if accounts.iter().any(|it| !it.logs_outcomes) {
        notes.push("An export has no error codes, so throttling cannot be seen.");
    }
    notes.push(
        "Only calls that are logged count. A service with no known rate limit is listed only once it throttles. \
         Kubernetes is never listed.",
    );
    notes.into_iter().map(String::from).collect()
}

/// The most used limit, and any others that are near to being reached.
pub(super) fn in_detail(usage: &Usage) -> impl Iterator<Item = &Bucket> {
    let others = usage.buckets.iter().skip(1).filter(|bucket| is_near_limit(bucket));
    usage.buckets.first().into_iter().chain(others).take(MOST_IN_DETAIL)
}

fn is_near_limit(bucket: &Bucket) -> bool {
    let is_much_used = bucket.used >= Some(NEAR_LIMIT_SHARE) || bucket.peak_used >= Some(NEAR_LIMIT_SHARE);
    is_much_used || bucket.throttled > 0 || bucket.full_at.is_some()
}

fn title(usage: &Usage, limit: usize) -> String {
    let limits = plural(usage.buckets.len() as u64, "rate limit");
    let mut title = format!("{limits} in use in the {}", labels::window(usage.window));
    if usage.buckets.len() > limit {
        title += &format!("; the {limit} most used are listed");
    }
    title
}

fn overview(usage: &Usage, limit: usize) -> Table {
    let has_several_accounts = usage.buckets.iter().any(|it| it.account != usage.buckets[0].account);
    let row = |it: &Bucket| {
        let observed = if it.observed.is_some() { " observed" } else { "" };
        json!([
            it.used.map(share_of_limit),
            it.peak_used.map(share_of_limit),
            it.per_second.map(|limit| rate(limit) + observed),
            (it.throttled > 0).then_some(it.throttled),
            it.full_at.map(|at| if it.is_full() { "now".into() } else { at.date() }),
            sentences::name(it),
            has_several_accounts.then_some(it.account_name.as_ref().unwrap_or(&it.account)),
            it.region
        ])
    };
    let columns = ["used", "in bursts", "limit/s", "throttled", "reached", "operations", "account", "region"];
    let optional = ["in bursts", "throttled", "reached", "account", "region"];
    Table::new(&columns, usage.buckets.iter().take(limit).map(row)).without_empty(&optional)
}
