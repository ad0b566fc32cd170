//! A CloudTrail table's columns and partitions, and the condition that picks the partitions of a range.

use std::collections::BTreeSet;

use aws_sdk_athena::types::{Column, TableMetadata};

use super::date_format::DateFormat;
use super::query::{TrailTable, identifier, literal};
use crate::model::{DAY, Time, Window};
use crate::source::trail::LATE_DELIVERY;

/// Older tables, the console's among them, do not have these.
pub const OPTIONAL_COLUMNS: [&str; 3] = ["addendum", "onbehalfof", "eventcategory"];
const DATE_KEYS: [&str; 5] = ["timestamp", "date", "dt", "day", "eventdate"];
const ACCOUNT_KEYS: [&str; 3] = ["account", "accountid", "account_id"];
/// How trails spell a day, and then how Hive and others do.
const DATE_FORMATS: [&str; 3] = ["%Y/%m/%d", "%Y-%m-%d", "%Y%m%d"];

pub struct TableSchema {
    pub keys: Vec<PartitionKey>,
    /// Among [`OPTIONAL_COLUMNS`].
    pub missing_columns: Vec<&'static str>,
}

pub struct PartitionKey {
    name: String,
    values: Values,
}

#[derive(Clone, PartialEq)]
enum Values {
    Text,
    Numbers,
    Dates,
    /// Text that is projected from dates.
    Formatted(DateFormat),
}

impl PartitionKey {
    /// Describes a partition key by its type, and by the date format of its partition projection if it has one.
    fn of(column: &Column, metadata: &TableMetadata) -> PartitionKey {
        let property = format!("projection.{}.format", column.name);
        let format = metadata.parameters().and_then(|properties| properties.get(&property));
        let values = match column.r#type().unwrap_or("").to_lowercase().as_str() {
            "date" => Values::Dates,
            "int" | "integer" | "bigint" | "smallint" | "tinyint" => Values::Numbers,
            _ => format.map_or(Values::Text, |format| Values::Formatted(DateFormat(format.clone()))),
        };
        PartitionKey { name: column.name.to_lowercase(), values }
    }

    /// The condition that this key is one of `values`.
    fn among(&self, values: impl IntoIterator<Item = String>) -> String {
        let spell = |value: String| match (&self.values, value.parse::<u64>()) {
            (Values::Numbers, Ok(number)) => number.to_string(),
            _ => literal(&value),
        };
        let values: BTreeSet<String> = values.into_iter().map(spell).collect();
        format!("{} IN ({})", identifier(&self.name), Vec::from_iter(values).join(", "))
    }

    /// The condition that this key is one of `days`, spelled in any of `formats`.
    fn among_days(&self, days: &[Time], formats: &[&str]) -> String {
        self.among(days.iter().flat_map(|day| formats.iter().map(|format| day.format(format))))
    }

    /// The condition that this key, which holds a whole date, is among the consecutive `days`.
    fn on_dates(&self, days: &[Time]) -> String {
        let name = identifier(&self.name);
        let first = days[0];
        let last = days[days.len() - 1];
        match &self.values {
            Values::Dates => format!("{name} BETWEEN DATE '{}' AND DATE '{}'", first.date(), last.date()),
            Values::Formatted(format) => format.condition(&name, days),
            Values::Numbers => self.among_days(days, &["%Y%m%d"]),
            Values::Text => self.among_days(days, &DATE_FORMATS),
        }
    }
}

/// Those of [`OPTIONAL_COLUMNS`] that the table lacks. Types are searched too, as one may be a field of a struct.
fn missing_columns(metadata: &TableMetadata) -> Vec<&'static str> {
    let describe = |column: &Column| format!("{} {}", column.name, column.r#type().unwrap_or("")).to_lowercase();
    let names_and_types: String = metadata.columns().iter().map(describe).collect();
    OPTIONAL_COLUMNS.into_iter().filter(|name| !names_and_types.contains(name)).collect()
}

impl TableSchema {
    /// The schema of the tables in `queries/`, with the partition keys that the user named in place of theirs, if any.
    pub fn assumed(table: &TrailTable) -> TableSchema {
        let key = |name: &str, values| PartitionKey { name: name.to_lowercase(), values };
        let keys = match &table.partitions {
            Some(names) => names.iter().map(|name| key(name, Values::Text)).collect(),
            None => {
                vec![key("timestamp", Values::Formatted(DateFormat("yyyy/MM/dd".into()))), key("account", Values::Text)]
            }
        };
        TableSchema { keys, missing_columns: Vec::new() }
    }

    /// The schema that Athena describes. If the user named partition keys, only those are used, with Athena's types.
    pub fn of(table: &TrailTable, metadata: &TableMetadata) -> TableSchema {
        let described = || metadata.partition_keys().iter().map(|column| PartitionKey::of(column, metadata));
        let keys = if table.partitions.is_some() {
            let named_keys = TableSchema::assumed(table).keys;
            let with_type = |named: PartitionKey| described().find(|key| key.name == named.name).unwrap_or(named);
            named_keys.into_iter().map(with_type).collect()
        } else {
            described().collect()
        };
        TableSchema { keys, missing_columns: missing_columns(metadata) }
    }

    fn key(&self, names: &[&str]) -> Option<&PartitionKey> {
        self.keys.iter().find(|key| names.contains(&&*key.name))
    }

    /// The SQL condition for the days on which the calls of `window` may have been delivered. `None` if no partition
    /// key holds a date.
    pub fn days(&self, window: Window) -> Option<String> {
        let days: Vec<Time> = Window::new(window.start, window.end + LATE_DELIVERY).steps(DAY).collect();
        if let Some(year) = self.key(&["year"]) {
            let by_month = days.chunk_by(|a, b| a.format("%m") == b.format("%m"));
            let months: Vec<String> = by_month.map(|days| self.days_of_month(year, days)).collect();
            return Some(format!("({})", months.join(" OR ")));
        }
        let declared = self.keys.iter().find(|key| matches!(key.values, Values::Dates | Values::Formatted(_)));
        declared.or(self.key(&DATE_KEYS)).map(|key| key.on_dates(&days))
    }

    /// Picks `days`, which are of one month, where the year, the month and the day are separate keys.
    fn days_of_month(&self, year: &PartitionKey, days: &[Time]) -> String {
        let mut conditions = vec![year.among_days(days, &["%Y"])];
        if let Some(month) = self.key(&["month"]) {
            conditions.push(month.among_days(days, &["%m", "%-m"]));
        }
        if let Some(day) = self.key(&["day"]) {
            conditions.push(day.among_days(days, &["%d", "%-d"]));
        }
        format!("({})", conditions.join(" AND "))
    }

    /// The SQL condition for `accounts`, on their partition key or else on their column. `None` if none is given.
    pub fn accounts(&self, accounts: &[String]) -> Option<String> {
        if accounts.is_empty() {
            return None;
        }
        let column = PartitionKey { name: "recipientaccountid".into(), values: Values::Text };
        Some(self.key(&ACCOUNT_KEYS).unwrap_or(&column).among(accounts.to_vec()))
    }
}
