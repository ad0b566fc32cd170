//! SQL over the window's calls, as the table `calls`.

use anyhow::{Result, anyhow};
use polars::prelude::*;
use polars::sql::SQLContext;
use serde_json::{Value, json};

use super::Dataset;
use super::samples::logged_id;
use crate::model::report::Table;
use crate::model::{Dim, Filter, Map, Sym, Time};

const ID: &str = "id";

/// The dimensions that a query may use, and whether it may use the id. Only those are put in memory.
pub fn columns_wanted(query: &str) -> (Vec<Dim>, bool) {
    let query = query.to_lowercase();
    let all =
        query.split_whitespace().collect::<String>().replace("(*)", "").contains('*') || query.contains("columns");
    let mentions = |name: &str| all || query.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    let is_wanted = |dim: &Dim| if *dim == Dim::LogId { mentions(ID) } else { mentions(dim.name()) };
    (Dim::ALL.into_iter().filter(is_wanted).collect(), mentions(ID))
}

pub fn sql(dataset: &Dataset, query: &str, filter: &Filter) -> Result<(Table, Vec<String>)> {
    let (facts, (dims, with_ids)) = (&dataset.facts, columns_wanted(query));
    let selected = dataset.summable(filter, dims.contains(&Dim::Account) && query.to_lowercase().contains("group by"));
    let is_wanted =
        |&row: &usize| facts.rows[row].time >= dataset.scope.window.start && selected[facts.rows[row].profile as usize];
    let numbers: Vec<usize> = (0..facts.rows.len()).filter(is_wanted).collect();
    let rows = || numbers.iter().map(|&row| &facts.rows[row]);
    let times = Int64Chunked::from_vec("time".into(), rows().map(|fact| fact.time.0).collect());
    let mut columns = vec![times.into_datetime(TimeUnit::Microseconds, None).into_column()];
    for dim in dims.into_iter().filter(|dim| *dim != Dim::LogId) {
        let (mut places, mut values): (Map<Sym, IdxSize>, Vec<Option<String>>) = Default::default();
        let mut place = |sym: Sym| {
            *places.entry(sym).or_insert_with(|| {
                values.push(facts.show_if_known(sym));
                values.len() as IdxSize - 1
            })
        };
        let indices = IdxCa::from_vec(dim.name().into(), rows().map(|fact| place(facts.profile(fact)[dim])).collect());
        columns.push(Series::new(dim.name().into(), values).take(&indices)?.into_column());
    }
    if with_ids {
        let id = |&row: &usize| logged_id(&facts.show(facts.profile(&facts.rows[row])[Dim::LogId]), dataset.ids[row]);
        columns.push(StringChunked::from_iter_options(ID.into(), numbers.iter().map(id)).into_column());
    }
    columns.push(Int64Chunked::from_vec("calls".into(), rows().map(|fact| fact.calls as i64).collect()).into_column());

    let mut context = SQLContext::new();
    context.register("calls", DataFrame::new_infer_height(columns)?.lazy());
    let result = context.execute(query).and_then(LazyFrame::collect).map_err(|error| {
        let names = Dim::ALL.into_iter().filter(|dim| *dim != Dim::LogId).map(Dim::name).collect::<Vec<_>>().join(", ");
        let cause = error.to_string();
        let cause = cause.lines().next().unwrap_or("").split("; valid columns").next().unwrap_or("");
        anyhow!("the query failed: {cause}. The table `calls` has time, {names}, id and calls")
    })?;
    let row = |number: usize| {
        result.columns().iter().map(|column| Ok(to_json(column.get(number)?))).collect::<Result<Vec<Value>>>()
    };
    let mut table = Table {
        columns: result.columns().iter().map(|column| column.name().to_string()).collect(),
        rows: (0..result.height()).map(row).collect::<Result<_>>()?,
    };
    // Groups come out in another order each time.
    let words = query.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    if !words.contains("order by") && ["group by", "distinct", "join", "union"].iter().any(|word| words.contains(word))
    {
        table.rows.sort_by_cached_key(|row| row.iter().map(Value::to_string).collect::<Vec<_>>());
    }
    let counted = rows()
        .any(|fact| fact.seconds > 0)
        .then(|| "Some rows are counts that stand for many calls: use sum(calls), not count(*).".to_owned());
    Ok((table, counted.into_iter().collect()))
}

fn to_json(value: AnyValue) -> Value {
    match value {
        AnyValue::Null => Value::Null,
        AnyValue::Boolean(truth) => truth.into(),
        AnyValue::Datetime(ticks, unit, _) => json!(Time(match unit {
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
