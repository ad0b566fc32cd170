//! Batches to Parquet and back.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, FixedSizeBinaryArray, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, Schema, TimeUnit, TimestampMicrosecondType};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::model::{Batch, Dim, Row, Time};

const TIME: &str = "time";
const ID: &str = "id";
const COUNT: &str = "calls";
const ROWS_AT_ONCE: usize = 32 << 10;
const ROWS_IN_GROUP: usize = 8 * ROWS_AT_ONCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A row for each call: its time, its id and every stored dimension.
    Calls,
    /// A row for each profile and bucket: its start, how many calls, and the dimensions that rollups keep.
    Counts,
}

impl Shape {
    pub fn dims(self) -> &'static [Dim] {
        &Dim::ALL[..if self == Shape::Calls { Dim::STORED } else { Dim::ROLLED_UP }]
    }

    /// Only a file that has namespaces gets that column, at its end.
    fn columns(self, with_namespace: bool) -> impl Iterator<Item = Dim> {
        let always = self.dims().iter().copied().filter(|dim| *dim != Dim::Namespace);
        always.chain(with_namespace.then_some(Dim::Namespace))
    }

    fn schema(self, with_namespace: bool) -> Arc<Schema> {
        let time = Field::new(TIME, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), false);
        let value = match self {
            Shape::Calls => Field::new(ID, DataType::FixedSizeBinary(16), false),
            Shape::Counts => Field::new(COUNT, DataType::Int64, false),
        };
        let text = |dim: Dim| Field::new_dictionary(dim.name(), DataType::Int32, DataType::Utf8, true);
        Arc::new(Schema::new(
            [time, value].into_iter().chain(self.columns(with_namespace).map(text)).collect::<Vec<_>>(),
        ))
    }
}

/// Writes a sorted batch. The same rows give the same bytes.
pub fn encode(batch: &Batch, shape: Shape) -> Result<Bytes> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
        .set_write_batch_size(8192)
        // Small enough groups, and large enough dictionaries, that a column of session names never outgrows its own.
        .set_max_row_group_row_count(Some(ROWS_IN_GROUP))
        .set_dictionary_page_size_limit(16 << 20)
        .set_data_page_row_count_limit(128 << 10)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_column_statistics_enabled(TIME.into(), EnabledStatistics::Chunk)
        .set_column_dictionary_enabled(ID.into(), false)
        .set_column_compression(ID.into(), Compression::UNCOMPRESSED);
    // Whole seconds have few distinct values in an hour; finer times are better kept as differences.
    let properties = match batch.rows.iter().all(|row| row.time.0 % 1_000_000 == 0) {
        true => properties,
        false => properties
            .set_column_dictionary_enabled(TIME.into(), false)
            .set_column_encoding(TIME.into(), Encoding::DELTA_BINARY_PACKED),
    };
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let with_namespace = batch.rows.iter().any(|row| batch.has_namespace(row.profile));
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), shape.schema(with_namespace), options)?;
    for rows in batch.rows.chunks(ROWS_AT_ONCE) {
        writer.write(&to_arrow(batch, rows, shape, with_namespace)?)?;
    }
    Ok(writer.into_inner()?.into())
}

fn to_arrow(batch: &Batch, rows: &[Row], shape: Shape, with_namespace: bool) -> Result<RecordBatch> {
    let times = TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| row.time.0)).with_timezone("UTC");
    let values: ArrayRef = match shape {
        Shape::Counts => Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.value as i64))),
        Shape::Calls => {
            let ids: Vec<[u8; 16]> = rows.iter().map(|row| row.value.to_be_bytes()).collect();
            Arc::new(FixedSizeBinaryArray::try_new(16, Buffer::from_vec(ids.into_flattened()), None)?)
        }
    };
    // Every column is a dictionary with one entry for each run of rows, so all of them share their keys.
    let (mut runs, mut keys) = (Vec::new(), Vec::with_capacity(rows.len()));
    for run in rows.chunk_by(|a, b| a.profile == b.profile) {
        keys.resize(keys.len() + run.len(), runs.len() as i32);
        runs.push(batch.fields(run[0].profile));
    }
    let keys = ScalarBuffer::from(keys);
    let mut columns = vec![Arc::new(times) as ArrayRef, values];
    for dim in shape.columns(with_namespace) {
        let texts = || runs.iter().map(|fields| fields[dim as usize]);
        let is_there = |row: usize| !runs[keys[row] as usize][dim as usize].is_empty();
        let nulls =
            texts().any(str::is_empty).then(|| NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), is_there)));
        let dictionary = Arc::new(StringArray::from_iter_values(texts()));
        columns.push(Arc::new(DictionaryArray::try_new(Int32Array::new(keys.clone(), nulls), dictionary)?));
    }
    Ok(RecordBatch::try_new(shape.schema(with_namespace), columns)?)
}

pub struct TextColumn {
    pub dim: Dim,
    keys: Int32Array,
    values: StringArray,
}

impl TextColumn {
    /// The row's place in the dictionary, or `None` where it is null.
    pub fn key(&self, row: usize) -> Option<usize> {
        self.keys.is_valid(row).then(|| self.keys.value(row) as usize)
    }

    pub fn value(&self, key: usize) -> &str {
        self.values.value(key)
    }

    pub fn dictionary_len(&self) -> usize {
        self.values.len()
    }

    fn text(&self, row: usize) -> &str {
        self.key(row).map_or("", |key| self.value(key))
    }
}

/// Some thousands of consecutive rows of a file.
pub struct Chunk {
    pub times: ScalarBuffer<i64>,
    pub columns: Vec<TextColumn>,
    /// Where each run of rows with the same text starts, and then where the last one ends.
    starts: Vec<usize>,
    ids: Option<FixedSizeBinaryArray>,
    counts: Option<ScalarBuffer<i64>>,
}

impl Chunk {
    fn new(rows: &RecordBatch, dims: &[Dim]) -> Option<Chunk> {
        let column = |&dim: &Dim| {
            let array = rows.column_by_name(dim.name())?.as_dictionary_opt::<Int32Type>()?;
            Some(TextColumn { dim, keys: array.keys().clone(), values: array.values().as_string_opt()?.clone() })
        };
        let columns: Vec<TextColumn> = dims.iter().map(column).collect::<Option<_>>()?;
        let mut changes = vec![false; rows.num_rows()];
        for column in &columns {
            let keys = column.keys.values();
            for ((change, key), before) in changes.iter_mut().skip(1).zip(keys.iter().skip(1)).zip(keys.iter()) {
                *change |= key != before;
            }
            for (start, end) in column.keys.nulls().into_iter().flat_map(NullBuffer::valid_slices) {
                changes[start] = true;
                changes.get_mut(end).into_iter().for_each(|change| *change = true);
            }
        }
        Some(Chunk {
            times: rows.column_by_name(TIME)?.as_primitive_opt::<TimestampMicrosecondType>()?.values().clone(),
            columns,
            starts: (0..=changes.len()).filter(|&row| row == 0 || changes.get(row) != Some(&false)).collect(),
            ids: rows.column_by_name(ID).and_then(|ids| ids.as_fixed_size_binary_opt()).cloned(),
            counts: rows
                .column_by_name(COUNT)
                .and_then(|counts| counts.as_primitive_opt::<Int64Type>())
                .map(|it| it.values().clone()),
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.starts.windows(2).map(|bounds| bounds[0]..bounds[1])
    }

    /// Empty where the row has none, or the column was not read.
    pub fn fields(&self, row: usize) -> [&str; Dim::STORED] {
        let mut fields = [""; Dim::STORED];
        self.columns.iter().for_each(|column| fields[column.dim as usize] = column.text(row));
        fields
    }

    pub fn id(&self, row: usize) -> u128 {
        self.ids.as_ref().and_then(|ids| ids.value(row).try_into().ok()).map_or(0, u128::from_be_bytes)
    }

    /// How many calls the row stands for.
    pub fn calls(&self, row: usize) -> u64 {
        self.counts.as_ref().map_or(1, |counts| counts[row] as u64)
    }
}

/// Reads the time, the count, and the columns asked for.
pub fn scan(
    content: Bytes,
    shape: Shape,
    dims: &[Dim],
    with_ids: bool,
) -> Result<impl Iterator<Item = Result<Chunk>> + Send + use<>> {
    let footer = Arc::new(ParquetMetaDataReader::new().parse_and_finish(&content)?);
    let with_namespace =
        footer.file_metadata().schema_descr().columns().iter().any(|it| it.name() == Dim::Namespace.name());
    let metadata =
        ArrowReaderMetadata::try_new(footer, ArrowReaderOptions::new().with_schema(shape.schema(with_namespace)))?;
    let dims: Vec<Dim> = shape.columns(with_namespace).filter(|dim| dims.contains(dim)).collect();
    let groups = 0..metadata.metadata().num_row_groups();
    let read = move |group: usize| -> Result<Vec<Chunk>> {
        let dims = with_text(&content, metadata.metadata().row_group(group), &dims)?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(content.clone(), metadata.clone());
        let names = dims.iter().map(|dim| dim.name()).chain([TIME, COUNT]).chain(with_ids.then_some(ID));
        let wanted = ProjectionMask::columns(builder.parquet_schema(), names);
        let reader =
            builder.with_projection(wanted).with_row_groups(vec![group]).with_batch_size(ROWS_IN_GROUP).build()?;
        reader.map(|rows| Chunk::new(&rows?, &dims).context("its columns are not those of the store")).collect()
    };
    Ok(groups.flat_map(move |group| match read(group) {
        Ok(chunks) => chunks.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    }))
}

/// Leaves out the columns of a large group that hold only nulls, which Arrow would hash and compare one by one.
fn with_text(content: &Bytes, group: &RowGroupMetaData, dims: &[Dim]) -> Result<Vec<Dim>> {
    let (mut dims, rows) = (dims.to_vec(), group.num_rows() as usize);
    for column in group.columns().iter().filter(|_| rows > ROWS_AT_ONCE) {
        let Some(at) = dims.iter().position(|dim| dim.name() == column.column_descr().name()) else { continue };
        let first_page = SerializedPageReader::new(Arc::new(content.clone()), column, rows, None)?.get_next_page()?;
        if matches!(first_page, Some(Page::DictionaryPage { num_values: 0, .. })) {
            dims.remove(at);
        }
    }
    Ok(dims)
}

pub fn decode(content: Bytes, shape: Shape) -> Result<Batch> {
    let mut batch = Batch::default();
    for chunk in scan(content, shape, shape.dims(), true)? {
        let chunk = chunk?;
        for run in chunk.runs() {
            let profile = batch.intern(&chunk.fields(run.start));
            let value = |row: usize| if shape == Shape::Calls { chunk.id(row) } else { chunk.calls(row).into() };
            batch.rows.extend(run.map(|row| Row {
                value: value(row),
                time: Time(chunk.times[row]),
                profile,
                input: 0,
            }));
        }
    }
    Ok(batch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_only_a_later_group_has_is_read_back() {
        let (mut batch, mut fields) = (Batch::default(), [""; Dim::STORED]);
        fields[Dim::Operation as usize] = "iam.GetUser";
        let plain = batch.intern(&fields);
        fields[Dim::Message as usize] = "rare";
        let rare = batch.intern(&fields);
        let rows = ROWS_IN_GROUP + 2 * ROWS_AT_ONCE;
        let profile = |row: usize| if row + 1 < rows { plain } else { rare };
        batch.rows.extend((0..rows).map(|row| Row {
            value: row as u128,
            time: Time(row as i64),
            profile: profile(row),
            input: 0,
        }));
        let read = decode(encode(&batch, Shape::Calls).unwrap(), Shape::Calls).unwrap();
        assert_eq!((read.rows.len(), read.digest()), (rows, batch.digest()));
        assert_eq!(read.fields(read.rows[rows - 1].profile), fields);
    }
}
