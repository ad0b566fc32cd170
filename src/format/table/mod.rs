//! CSV exports, as Athena, consoles and spreadsheets write them.

pub mod athena_struct;
mod aws;
mod cells;
mod guard;
mod header;

use std::io::Read;
use std::sync::Arc;

use csv::ByteRecord;

pub use header::{ColumnOverride, Layout, plain_name};

use super::decode::Text;
use super::harvest::{Crew, Harvest};
use super::timestamp::{self, BadTime};
use super::{DateOrder, azure, wrappers};
use header::Content;

/// Rows are handed to other threads in blocks. The first one is also the sample that settles what columns hold.
const BLOCK_BYTES: usize = 1 << 20;

/// How the rows below a header are read.
enum Plan {
    Aws(Box<aws::Columns>),
    Azure { fields: Vec<(usize, (azure::Field, usize))>, order: Option<DateOrder> },
    Embedded(usize),
}

pub(super) fn read(head: &[u8], rest: &mut Text, layout: Layout, crew: &Crew) {
    let mut reader = layout.reader(head[layout.body_start..].chain(rest));
    let (layout, mut plan, mut row) = (Arc::new(layout), None, ByteRecord::new());
    let mut ended = false;
    while !ended {
        let (mut block, mut bytes) = (Vec::new(), 0);
        while !ended && (bytes < BLOCK_BYTES || !reader.get_ref().is_at_line_end() && reader.is_done()) {
            match reader.read_byte_record(&mut row) {
                Ok(true) if layout.is_data(&row) => {
                    bytes += row.as_slice().len() + 8 * row.len();
                    block.push(cells::compact(&row));
                }
                Ok(more) => ended = !more,
                Err(error) => return refuse(crew, error.to_string()),
            }
            reader.get_mut().since_row = 0;
        }
        let guard = reader.get_ref();
        let is_cut = guard.bytes.get_ref().1.has_fault();
        if let Some(cause) = guard.swallowed().filter(|_| ended && !is_cut) {
            return refuse(crew, cause);
        }
        let unfinished = is_cut || guard.is_in_quotes();
        if let Some(last) = block.pop_if(|_| ended && unfinished) {
            crew.here(|harvest| {
                harvest.reject("the file ends in the middle of this row".into());
                harvest.place(|| (layout.line_of(&last), None));
            });
        }
        let plan: &Arc<Plan> = match plan {
            Some(ref plan) => plan,
            None => match make_plan(&layout, &block, crew) {
                Ok(made) => plan.insert(Arc::new(made)),
                Err(cause) => return refuse(crew, cause),
            },
        };
        let (layout, plan) = (layout.clone(), plan.clone());
        crew.anywhere(move |harvest| take_rows(&block, &layout, &plan, harvest));
    }
}

fn refuse(crew: &Crew, cause: String) {
    crew.here(|harvest| harvest.reading.refusal = Some(cause));
}

fn make_plan(layout: &Layout, sample: &[ByteRecord], crew: &Crew) -> Result<Plan, String> {
    let order_of = |column: Option<usize>| {
        let times = || column.into_iter().flat_map(|column| cells::column(sample, column));
        crew.origin().date_order.or_else(|| timestamp::infer_order(times()))
    };
    Ok(match layout.content {
        Content::Embedded(column) => Plan::Embedded(column),
        Content::Azure => {
            let named = |(column, name): (usize, &String)| Some((column, azure::field_named(name)?));
            let fields: Vec<_> = layout.names.iter().enumerate().filter_map(named).collect();
            let time = fields.iter().find(|(_, (field, _))| *field == azure::Field::Time).map(|(column, _)| *column);
            let order = order_of(time);
            let mut times = time.into_iter().flat_map(|column| cells::column(sample, column));
            if let Some(text) = times.find(|text| timestamp::parse(text, order) == Err(BadTime::Ambiguous)) {
                return Err(BadTime::Ambiguous.describe(text));
            }
            Plan::Azure { fields, order }
        }
        Content::Aws => Plan::Aws(Box::new(aws::Columns::choose(layout, sample, crew.origin().columns, order_of)?)),
    })
}

fn take_rows(rows: &[ByteRecord], layout: &Layout, plan: &Plan, harvest: &mut Harvest) {
    harvest.reading.recognised = !matches!(plan, Plan::Embedded(_));
    if let Plan::Aws(columns) = plan {
        harvest.reading.counts = columns.counts();
    }
    for row in rows {
        if let Err(cause) = layout.check_width(row).and_then(|()| take_row(row, layout, plan, harvest)) {
            harvest.reject(cause);
        }
        harvest.place(|| (layout.line_of(row), None));
    }
}

fn take_row(row: &ByteRecord, layout: &Layout, plan: &Plan, harvest: &mut Harvest) -> Result<(), String> {
    match plan {
        Plan::Aws(columns) => columns.take(row, layout, harvest)?,
        Plan::Embedded(column) => wrappers::take_embedded(cells::text(row, *column)?, Default::default(), harvest),
        Plan::Azure { fields, order } => {
            let mut activity = azure::Activity::default();
            for &(column, field) in fields {
                activity.set(field, cells::text(row, column)?.into());
            }
            if !activity.emit(*order, harvest) {
                harvest.foreign("an Azure log that is not the Activity log");
            }
        }
    }
    Ok(())
}
