//! SQL over the window's calls, as the table `calls`.

use anyhow::{Result, anyhow};
use polars::prelude::*;
use polars::sql::SQLContext;
use serde_json::{Value, json};

use super::query::{ID, Query, REQUEST_HASH, SECONDS};
use crate::model::report::Table;
use crate::model::{Dim, Fact, Filter, Map, Sym, Time, catch_panics, logged_id, to_seconds};
use crate::read::Dataset;

/// Room for the deepest expression that a query's words allow.
const STACK: usize = 256 << 20;

/// Runs a query over the window's calls that `filter` picks. Gives the result, and notes on it.
pub fn sql(dataset: &Dataset, query: &Query, filter: &Filter) -> Result<(Table, Vec<String>)> {
    let rows = SelectedRows::new(dataset, query, filter);
    let calls = rows.frame(query)?;
    let mut table = execute_with_fallback(calls, query).map_err(|error| reword_error(&error.to_string()))?;
    // polars gives groups in a different order each time, so they are sorted unless the query does that.
    let is_grouped = ["group", "distinct", "join", "union"].iter().any(|word| query.has(word));
    if is_grouped && !query.has("order") {
        table.rows.sort_by_cached_key(|row| row.iter().map(Value::to_string).collect::<Vec<_>>());
    }
    let mut notes = Vec::new();
    let has_counts = rows.facts().any(|fact| fact.length > 0);
    if has_counts {
        notes.push("Some rows are counts that stand for many calls: use sum(calls), not count(*).".into());
    }
    Ok((table, notes))
}

/// Runs the query as it is, since text that looks like a time may be meant as text. If that fails, runs it with the `Z`
/// taken off its times.
fn execute_with_fallback(calls: DataFrame, query: &Query) -> Result<Table> {
    let error = match execute(calls.clone(), query.text) {
        Ok(table) => return Ok(table),
        Err(error) => error,
    };
    match query.with_zoneless_times() {
        Some(text) => execute(calls, &text),
        None => Err(error),
    }
}

/// Rewords an error of polars to list all of the table's columns, and not only those loaded for this query.
fn reword_error(message: &str) -> anyhow::Error {
    let first_line = message.lines().next().unwrap_or("");
    let cause = first_line.split("; valid columns").next().unwrap_or("");
    let dims = Dim::ALL.into_iter().filter(|dim| !matches!(dim, Dim::LogId | Dim::AlsoLogged));
    let names = dims.map(Dim::name).collect::<Vec<_>>().join(", ");
    anyhow!("the query failed: {cause}. The table `calls` has time, {names}, id, seconds, request_hash and calls")
}

/// The rows of the table `calls`.
struct SelectedRows<'a> {
    dataset: &'a Dataset<'a>,
    /// Their indices in the dataset's facts.
    row_indices: Vec<usize>,
}

impl<'a> SelectedRows<'a> {
    /// The window's rows that `filter` picks. The account `unknown` is left out if it may repeat a named account's
    /// calls, because a sum would count those twice. It stays if the query may group by account.
    fn new(dataset: &'a Dataset, query: &Query, filter: &Filter) -> Self {
        // The GROUP BY clause is not parsed, so any dimension that the query uses may be in it.
        let may_group_by = if query.has("group") { query.dims() } else { Vec::new() };
        let selected = dataset.summable_by(&may_group_by, filter);
        let is_wanted = |fact: &Fact| fact.time >= dataset.scope.window.start && selected[fact.label_set as usize];
        let rows = &dataset.facts.rows;
        SelectedRows { dataset, row_indices: (0..rows.len()).filter(|&row| is_wanted(&rows[row])).collect() }
    }

    fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.row_indices.iter().map(|&row| &self.dataset.facts.rows[row])
    }

    /// The table `calls`, with only the columns that the query may use.
    fn frame(&self, query: &Query) -> Result<DataFrame> {
        let times = Int64Chunked::from_vec("time".into(), self.facts().map(|fact| fact.time.0).collect());
        let mut columns = vec![times.into_datetime(TimeUnit::Microseconds, None).into_column()];
        // `LogId` has no column of its own. It is part of `id`.
        for dim in query.dims().into_iter().filter(|dim| *dim != Dim::LogId) {
            columns.push(self.dim_column(dim)?);
        }
        if query.may_use(ID) {
            let ids = self.row_indices.iter().map(|&row| self.id(row));
            columns.push(StringChunked::from_iter_options(ID.into(), ids).into_column());
        }
        if query.may_use(SECONDS) {
            let seconds = self.facts().map(|fact| Some(to_seconds(fact.micros())).filter(|seconds| *seconds > 0.0));
            columns.push(Float64Chunked::from_iter_options(SECONDS.into(), seconds).into_column());
        }
        if query.may_use(REQUEST_HASH) {
            let hashes = self.row_indices.iter().map(|&row| Some(format!("{:016x}", self.dataset.request_hash(row)?)));
            columns.push(StringChunked::from_iter_options(REQUEST_HASH.into(), hashes).into_column());
        }
        let calls = Int64Chunked::from_vec("calls".into(), self.facts().map(|fact| fact.calls as i64).collect());
        columns.push(calls.into_column());
        Ok(DataFrame::new_infer_height(columns)?)
    }

    /// The column of text for `dim`. Each different value is spelled out once, and the rows share it.
    fn dim_column(&self, dim: Dim) -> Result<Column> {
        let facts = &self.dataset.facts;
        let mut distinct: Vec<Option<String>> = Vec::new();
        let mut index_of: Map<Sym, IdxSize> = Map::default();
        let mut indices = Vec::with_capacity(self.row_indices.len());
        for fact in self.facts() {
            let value = facts.label_set(fact)[dim];
            let index = *index_of.entry(value).or_insert_with(|| {
                distinct.push(facts.show_if_known(value));
                distinct.len() as IdxSize - 1
            });
            indices.push(index);
        }
        let indices = IdxCa::from_vec(dim.name().into(), indices);
        Ok(Series::new(dim.name().into(), distinct).take(&indices)?.into_column())
    }

    fn id(&self, row: usize) -> Option<String> {
        let facts = &self.dataset.facts;
        let log_id = facts.label_set(&facts.rows[row])[Dim::LogId];
        logged_id(&facts.show(log_id), self.dataset.call_keys[row].id)
    }
}

/// Runs the query on a thread with a large stack, and turns a panic into an error.
fn execute(calls: DataFrame, text: &str) -> Result<Table> {
    // polars' warnings are advice for the programmers who call it.
    polars::error::set_warning_function(|_, _| {});
    let run = || run_query(calls, text);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, || catch_panics(run))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn run_query(calls: DataFrame, text: &str) -> Result<Table> {
    let mut context = SQLContext::new();
    context.register("calls", calls.lazy());
    let result = context.execute(text)?.collect()?;
    let mut rows = Vec::with_capacity(result.height());
    for number in 0..result.height() {
        let mut row = Vec::with_capacity(result.columns().len());
        for column in result.columns() {
            row.push(to_json(column.get(number)?));
        }
        rows.push(row);
    }
    Ok(Table { columns: result.columns().iter().map(|column| column.name().to_string()).collect(), rows })
}

fn to_json(value: AnyValue) -> Value {
    match value {
        AnyValue::Null => Value::Null,
        AnyValue::Boolean(truth) => truth.into(),
        AnyValue::Datetime(ticks, unit, _) | AnyValue::DatetimeOwned(ticks, unit, _) => json!(Time(match unit {
            TimeUnit::Nanoseconds => ticks / 1000,
            TimeUnit::Microseconds => ticks,
            TimeUnit::Milliseconds => ticks.saturating_mul(1000),
        })),
        AnyValue::List(items) => items.rechunk().iter().map(to_json).collect(),
        other if other.dtype().is_integer() => json!(other.extract::<i64>()),
        other if other.dtype().is_float() => json!(other.extract::<f64>()),
        other => other.str_value().into_owned().into(),
    }
}
