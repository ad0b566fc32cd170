//! Writes sorted batches. The same rows give the same bytes.

use std::num::NonZeroU64;
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{
    ArrayRef, DictionaryArray, FixedSizeBinaryArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{COUNT, FOLDED, FULL, ID, REQUEST_HASH, ROWS_AT_ONCE, ROWS_IN_GROUP, SECONDS, Shape, TIME, checksum};
use crate::model::{Batch, CallRow, CountRow, Dim, Fields, RequestCounts, Row, SECOND, Time, to_seconds};

/// The fastest of zstd's ordinary levels.
const ZSTD_LEVEL: i32 = 1;
/// How many values the Parquet writer encodes between checks of a page's size.
const VALUES_BETWEEN_PAGE_CHECKS: usize = 8192;
const ROWS_IN_PAGE: usize = 128 << 10;
/// Large enough for the session names of a row group. A column whose dictionary overflows falls back to plain encoding.
const DICTIONARY_PAGE_BYTES: usize = 16 << 20;

enum TimeEncoding {
    /// For whole seconds, of which an hour has few.
    Dictionary,
    /// For finer times, which are nearly all different.
    Differences,
}

/// A file of just these calls. One that `is_full` takes no more.
pub fn encode_calls(batch: &Batch<CallRow>, is_full: bool) -> Result<Bytes> {
    let columns = Columns {
        dims: dims_of(batch, Shape::Calls),
        folded: false,
        seconds: batch.rows.iter().any(|row| row.measures.micros_or_zero() > 0),
        requests: batch.rows.iter().any(|row| request_hash(row).is_some()),
    };
    let has_whole_seconds = batch.rows.iter().all(|row| row.time.0 % SECOND == 0);
    let times = if has_whole_seconds { TimeEncoding::Dictionary } else { TimeEncoding::Differences };
    let mut encoder = Encoder::new(columns, Shape::Calls, times)?;
    encoder.write_with(batch, Columns::of_calls)?;
    if is_full {
        encoder.writer.append_key_value_metadata(KeyValue::new(FULL.into(), None));
    }
    encoder.finish()
}

/// A file of just these counts.
pub fn encode_counts(batch: &Batch<CountRow>) -> Result<Bytes> {
    let columns = Columns {
        dims: dims_of(batch, Shape::Counts),
        folded: batch.rows.iter().any(|row| row.amounts.folded > 0),
        seconds: batch.rows.iter().any(|row| row.amounts.micros > 0),
        requests: batch.rows.iter().any(|row| row.amounts.requests.are_known()),
    };
    let mut encoder = Encoder::new(columns, Shape::Counts, TimeEncoding::Dictionary)?;
    encoder.write(batch)?;
    encoder.finish()
}

/// A copy of the hash, since a field of a packed struct cannot be borrowed.
fn request_hash(row: &CallRow) -> Option<NonZeroU64> {
    row.measures.request_hash
}

/// The dimensions that every file has, and then the optional ones that the batch has a value for.
fn dims_of<R: Row>(batch: &Batch<R>, shape: Shape) -> Vec<Dim> {
    let mut has_value = [false; Dim::STORED];
    for (fields, _) in batch.runs() {
        for &dim in Dim::OPTIONAL.iter() {
            has_value[dim as usize] |= !fields[dim as usize].is_empty();
        }
    }
    let required = shape.dims().iter().filter(|dim| !Dim::OPTIONAL.contains(dim));
    let optional = Dim::OPTIONAL.iter().filter(|&&dim| has_value[dim as usize]);
    required.chain(optional).copied().collect()
}

/// The columns that a file has.
struct Columns {
    dims: Vec<Dim>,
    folded: bool,
    seconds: bool,
    requests: bool,
}

/// The arrays of the columns that hold no text, by name.
type Numbers = Vec<(&'static str, ArrayRef)>;

impl Columns {
    fn schema(&self, shape: Shape) -> Arc<Schema> {
        let time = Field::new(TIME, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), false);
        let number = |name: &str| Field::new(name, DataType::Int64, false);
        let mut fields = match shape {
            Shape::Calls => vec![time, Field::new(ID, DataType::FixedSizeBinary(16), false)],
            Shape::Counts => vec![time, number(COUNT)],
        };
        fields.extend(
            self.dims.iter().map(|dim| Field::new_dictionary(dim.name(), DataType::Int32, DataType::Utf8, true)),
        );
        if self.folded {
            fields.push(number(FOLDED));
        }
        if self.seconds {
            fields.push(Field::new(SECONDS, DataType::Float64, true));
        }
        match shape {
            Shape::Calls if self.requests => fields.push(Field::new(REQUEST_HASH, DataType::Int64, true)),
            Shape::Counts if self.requests => fields.extend(RequestCounts::COLUMNS.map(number)),
            _ => {}
        }
        Arc::new(Schema::new(fields))
    }

    fn of_calls(&self, rows: &[CallRow]) -> Result<Numbers> {
        let ids: Vec<[u8; 16]> = rows.iter().map(|row| row.id.to_be_bytes()).collect();
        let ids = FixedSizeBinaryArray::try_new(16, Buffer::from_vec(ids.into_flattened()), None)?;
        let mut numbers: Numbers = vec![(TIME, times(rows.iter().map(|row| row.time))), (ID, Arc::new(ids))];
        if self.seconds {
            numbers.push((SECONDS, seconds(rows.iter().map(|row| row.measures.micros_or_zero()))));
        }
        if self.requests {
            let hashes = rows.iter().map(|row| request_hash(row).map(|hash| hash.get() as i64));
            numbers.push((REQUEST_HASH, Arc::new(Int64Array::from_iter(hashes))));
        }
        Ok(numbers)
    }

    fn of_counts(&self, rows: &[CountRow]) -> Result<Numbers> {
        let calls = integers(rows.iter().map(|row| row.amounts.calls as i64));
        let mut numbers: Numbers = vec![(TIME, times(rows.iter().map(|row| row.time))), (COUNT, calls)];
        if self.folded {
            numbers.push((FOLDED, integers(rows.iter().map(|row| i64::from(row.amounts.folded)))));
        }
        if self.seconds {
            numbers.push((SECONDS, seconds(rows.iter().map(|row| row.amounts.micros))));
        }
        if self.requests {
            for (at, name) in RequestCounts::COLUMNS.into_iter().enumerate() {
                numbers.push((name, integers(rows.iter().map(|row| i64::from(row.amounts.requests.columns()[at])))));
            }
        }
        Ok(numbers)
    }
}

fn integers(values: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn times(times: impl Iterator<Item = Time>) -> ArrayRef {
    Arc::new(TimestampMicrosecondArray::from_iter_values(times.map(|time| time.0)).with_timezone("UTC"))
}

/// A column of durations in seconds, in which zero, meaning unknown, is null.
fn seconds(micros: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter(micros.map(|micros| (micros > 0).then(|| to_seconds(micros)))))
}

/// `a == b`, with a shortcut: on some processors, comparing two empty strings costs as much as a hundred others.
fn is_same_text(a: &str, b: &str) -> bool {
    if b.is_empty() { a.is_empty() } else { a == b }
}

/// Builds the column for `dim`, from label sets and how many rows each covers. Empty text is null. The dictionary has
/// one entry for each run of equal text, so that the writer hashes that text only once.
fn text_column(runs: &[(Fields, usize)], dim: Dim, rows: usize) -> Result<ArrayRef> {
    let mut texts = Vec::<&str>::new();
    let mut keys = Vec::with_capacity(rows);
    for (fields, length) in runs {
        let text = fields[dim as usize];
        if texts.last().is_none_or(|last| !is_same_text(last, text)) {
            texts.push(text);
        }
        let key = texts.len() as i32 - 1;
        keys.resize(keys.len() + length, key);
    }
    let is_there = |row: usize| !texts[keys[row] as usize].is_empty();
    let has_nulls = texts.iter().any(|text| text.is_empty());
    let nulls = has_nulls.then(|| NullBuffer::new(BooleanBuffer::collect_bool(rows, is_there)));
    let keys = Int32Array::new(ScalarBuffer::from(keys), nulls);
    Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(StringArray::from_iter_values(texts)))?))
}

pub struct Encoder {
    columns: Columns,
    schema: Arc<Schema>,
    writer: ArrowWriter<Vec<u8>>,
}

impl Encoder {
    /// An encoder for counts that arrive in batches. It cannot know which optional columns they need, so it writes all
    /// but `folded`.
    pub fn of_counts() -> Result<Encoder> {
        let columns = Columns { dims: Shape::Counts.dims().to_vec(), folded: false, seconds: true, requests: true };
        Encoder::new(columns, Shape::Counts, TimeEncoding::Dictionary)
    }

    fn new(columns: Columns, shape: Shape, times: TimeEncoding) -> Result<Encoder> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_write_batch_size(VALUES_BETWEEN_PAGE_CHECKS)
            // Each row group has its own dictionaries, so limiting its rows keeps them from overflowing.
            .set_max_row_group_row_count(Some(ROWS_IN_GROUP))
            .set_dictionary_page_size_limit(DICTIONARY_PAGE_BYTES)
            .set_data_page_row_count_limit(ROWS_IN_PAGE)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_column_statistics_enabled(TIME.into(), EnabledStatistics::Chunk)
            .set_column_dictionary_enabled(ID.into(), false)
            .set_column_compression(ID.into(), Compression::UNCOMPRESSED)
            // Repeated hashes compress well without a dictionary, and for unique hashes a dictionary only adds bytes.
            .set_column_dictionary_enabled(REQUEST_HASH.into(), false)
            .set_key_value_metadata(Some(vec![checksum::blank()]));
        let properties = match times {
            TimeEncoding::Dictionary => properties,
            TimeEncoding::Differences => properties
                .set_column_dictionary_enabled(TIME.into(), false)
                .set_column_encoding(TIME.into(), Encoding::DELTA_BINARY_PACKED),
        };
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let schema = columns.schema(shape);
        Ok(Encoder { writer: ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?, schema, columns })
    }

    pub fn write(&mut self, batch: &Batch<CountRow>) -> Result<()> {
        self.write_with(batch, Columns::of_counts)
    }

    /// Writes the rows a chunk at a time. `numbers` builds a chunk's columns that are not text.
    fn write_with<R: Row>(&mut self, batch: &Batch<R>, numbers: fn(&Columns, &[R]) -> Result<Numbers>) -> Result<()> {
        for rows in batch.rows.chunks(ROWS_AT_ONCE) {
            let runs = rows.chunk_by(|a, b| a.label_set() == b.label_set());
            let runs: Vec<_> = runs.map(|run| (batch.fields(run[0].label_set()), run.len())).collect();
            let mut arrays = numbers(&self.columns, rows)?;
            for &dim in &self.columns.dims {
                arrays.push((dim.name(), text_column(&runs, dim, rows.len())?));
            }
            arrays.sort_by_key(|(name, _)| self.schema.index_of(name).ok());
            let arrays = arrays.into_iter().map(|(_, array)| array).collect();
            self.writer.write(&RecordBatch::try_new(self.schema.clone(), arrays)?)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Bytes> {
        let mut content = self.writer.into_inner()?;
        checksum::fill_in(&mut content)?;
        Ok(content.into())
    }
}
