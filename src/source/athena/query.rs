//! What is asked of which table, as SQL.

use anyhow::{Result, bail};

use crate::model::Window;

const EXPORT: &str = include_str!("../../../queries/export.sql");
const DRILL_DOWN: &str = include_str!("../../../queries/drilldown.sql");

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrailTable {
    pub table: String,
    pub workgroup: Option<String>,
    pub output_location: Option<String>,
    /// Limits an organisation's table to these accounts.
    #[serde(default)]
    pub accounts: Vec<String>,
    /// The names of its partition keys, in place of those that Athena gives.
    pub partitions: Option<Vec<String>>,
}

pub(super) struct TableName<'a> {
    pub catalog: Option<&'a str>,
    pub database: &'a str,
    pub table: &'a str,
}

impl TrailTable {
    pub(super) fn name(&self) -> Result<TableName<'_>> {
        let names: Vec<&str> = self.table.split('.').collect();
        let is_complete = !names.contains(&"");
        match names[..] {
            [database, table] if is_complete => Ok(TableName { catalog: None, database, table }),
            [catalog, database, table] if is_complete => Ok(TableName { catalog: Some(catalog), database, table }),
            _ => bail!("the table `{}` is not like DATABASE.TABLE", self.table),
        }
    }
}

pub struct AthenaQuery<'a> {
    pub table: &'a TrailTable,
    pub window: Window,
    /// Drills down into the calls whose ARN, user name, service or user agent holds this text.
    pub caller: Option<&'a str>,
}

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(super) fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The template without each line that ends in `-- needs COLUMN`, for any of `columns`.
fn without_lines_that_need(columns: &[&str], template: &str) -> String {
    let needs_one = |line: &str| line.split_once("-- needs ").is_some_and(|(_, column)| columns.contains(&column));
    let kept: Vec<&str> = template.lines().filter(|line| !needs_one(line)).collect();
    kept.join("\n")
}

impl AthenaQuery<'_> {
    /// Fills in the template's `{{placeholders}}`, and drops a `-- needs COLUMN` line if the table lacks that column.
    pub(super) fn fill(&self, partitions: &str, missing_columns: &[&str]) -> Result<String> {
        let template = if self.caller.is_some() { DRILL_DOWN } else { EXPORT };
        let template = without_lines_that_need(missing_columns, template);
        // In one pass, so that a value is never taken for a placeholder.
        let mut sql = String::new();
        for piece in template.split("{{") {
            match piece.split_once("}}") {
                Some((placeholder, rest)) => sql += &(self.value_of(placeholder, partitions)? + rest),
                None => sql += piece,
            }
        }
        Ok(sql)
    }

    fn value_of(&self, placeholder: &str, partitions: &str) -> Result<String> {
        Ok(match placeholder {
            "table" => {
                let TableName { catalog, database, table } = self.table.name()?;
                catalog.into_iter().chain([database, table]).map(identifier).collect::<Vec<_>>().join(".")
            }
            "start" => literal(&self.window.start.to_string()),
            "end" => literal(&self.window.end.to_string()),
            "partitions" => partitions.to_owned(),
            // The only other placeholder is `caller`, the condition of a drill-down.
            _ => {
                let caller = literal(&self.caller.unwrap_or("").to_lowercase());
                let columns = ["arn", "username", "invokedby", "useragent"];
                columns.map(|column| format!("strpos(lower({column}), {caller}) > 0")).join(" OR ")
            }
        })
    }
}
