//! CSV exports, as Athena, consoles and spreadsheets write them.

pub mod athena_struct;
mod aws;
mod cells;
mod header;

use std::io::{self, Read};
use std::sync::Arc;

use csv::ByteRecord;

pub use header::{ColumnOverride, Layout, plain_name};

use super::decode::Text;
use super::harvest::{Crew, Harvest};
use super::timestamp::{self, BadTime};
use super::{DateOrder, LARGEST_RECORD, azure, wrappers};
use header::Content;

/// Rows are handed to other threads in blocks. The first one is also the sample that settles what columns hold.
const BLOCK_BYTES: usize = 1 << 20;

/// Watches the bytes that the CSV reader takes, which would itself accept an endless or unfinished row.
struct Guard<R> {
    bytes: R,
    since_row: usize,
    quotes: usize,
    last: u8,
}

impl<R: Read> Read for Guard<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.since_row > LARGEST_RECORD {
            let cause =
                format!("a row is larger than the limit of {} MiB, or a quote is not closed", LARGEST_RECORD >> 20);
            return Err(io::Error::other(cause));
        }
        let read = self.bytes.read(into)?;
        self.since_row += read;
        self.quotes += memchr::memchr_iter(b'"', &into[..read]).count();
        self.last = into[..read].last().copied().unwrap_or(self.last);
        Ok(read)
    }
}

/// How the rows below a header are read.
enum Plan {
    Aws(Box<aws::Columns>),
    Azure { fields: Vec<(usize, (azure::Field, usize))>, order: Option<DateOrder> },
    Embedded(usize),
}

pub(super) fn read(head: &[u8], rest: &mut Text, layout: Layout, crew: &Crew) {
    let guard = Guard { bytes: head[layout.body_start..].chain(rest), since_row: 0, quotes: 0, last: b'\n' };
    let mut reader = layout.reader(guard);
    let (layout, mut plan, mut row) = (Arc::new(layout), None, ByteRecord::new());
    let mut ended = false;
    while !ended {
        let (mut block, mut bytes) = (Vec::new(), 0);
        while !ended && (bytes < BLOCK_BYTES || reader.get_ref().last != b'\n' && reader.is_done()) {
            match reader.read_byte_record(&mut row) {
                Ok(true) if layout.is_data(&row) => {
                    bytes += row.as_slice().len() + 8 * row.len();
                    block.push(cells::compact(&row));
                }
                Ok(more) => ended = !more,
                Err(error) => return refuse(crew, format!("line {}: {error}", layout.line_of(&row))),
            }
            reader.get_mut().since_row = 0;
        }
        let guard = reader.get_ref();
        let unfinished = guard.quotes % 2 == 1 && guard.last != b'\n' || guard.bytes.get_ref().1.has_fault();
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
        Plan::Embedded(column) => wrappers::take_embedded(cells::text(row, *column)?, "", harvest),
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
