//! Reads a file's columns by their names, a row group at a time.
//!
//! A column of text is a dictionary, and a key is a place in that dictionary. A run is a range of consecutive rows that
//! have the same text in every column that was read.

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{
    Array, AsArray, FixedSizeBinaryArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Int32Type, Int64Type, Schema, TimestampMicrosecondType};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::{COUNT, ExtraColumns, FOLDED, FULL, ID, REQUEST_HASH, ROWS_IN_GROUP, SECONDS, Shape, TIME, checksum};
use crate::model::{
    Amounts, Batch, CallRow, CountRow, Dim, Fields, Measures, RequestCounts, Row, Sym, Time, catch_panics, to_micros,
};

/// A file of format 1 that is this large counts as full, so that it need not be written again to say so.
const FULL_BYTES_IN_FORMAT_1: usize = 8 << 20;
/// Looking at a column before it is decoded costs about as much as decoding this many rows.
const FEW_ROWS: usize = 1000;
/// A column of nulls takes less than this, however long its group is.
const BLANK_COLUMN_BYTES: i64 = 256;
/// Stands for null among the keys, which are otherwise never negative.
const NULL_KEY: i32 = -1;

#[derive(Clone)]
pub struct ParquetFile {
    content: Bytes,
    metadata: ArrowReaderMetadata,
    /// Whether the file has reached its size limit, so that new calls go to the hour's next file. That is never undone.
    pub is_full: bool,
}

fn check_columns(schema: &Schema, shape: Shape) -> Result<()> {
    let dims = shape.dims().iter().filter(|dim| !Dim::OPTIONAL.contains(dim)).map(|dim| dim.name());
    let id_or_count = if shape == Shape::Calls { ID } else { COUNT };
    for name in dims.chain([TIME, id_or_count]) {
        ensure!(schema.column_with_name(name).is_some(), "it has no column `{name}`");
    }
    Ok(())
}

/// The same schema, with each column of text read as a dictionary.
fn with_dictionaries(schema: &Schema) -> Schema {
    let as_dictionary = |field: &FieldRef| match field.data_type() {
        DataType::Utf8 => Field::new_dictionary(field.name(), DataType::Int32, DataType::Utf8, true).into(),
        _ => field.clone(),
    };
    Schema::new(schema.fields().iter().map(as_dictionary).collect::<Vec<_>>())
}

impl ParquetFile {
    /// Verifies the file's checksum and columns, and finds out whether it is full, that is, takes no more calls.
    pub fn open(content: Bytes, shape: Shape) -> Result<ParquetFile> {
        let has_checksum = checksum::check(&content)?;
        let plain = catch_panics(|| Ok(ArrowReaderMetadata::load(&content, ArrowReaderOptions::new())?))?;
        check_columns(plain.schema(), shape)?;
        let options = ArrowReaderOptions::new().with_schema(with_dictionaries(plain.schema()).into());
        let metadata = ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?;
        let mut marks = plain.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let is_marked_full = marks.any(|it| it.key == FULL);
        // The store's format 1 wrote neither checksums nor the mark, so its files are judged by their size.
        let is_format_1 = !has_checksum;
        let is_full = is_marked_full || (is_format_1 && content.len() >= FULL_BYTES_IN_FORMAT_1);
        Ok(ParquetFile { content, metadata, is_full })
    }

    /// Reads the time, the count, and the columns asked for.
    pub fn scan(&self, dims: &[Dim], extras: ExtraColumns) -> impl Iterator<Item = Result<Chunk>> + Send + use<> {
        let has = |dim: &Dim| self.metadata.schema().column_with_name(dim.name()).is_some();
        let dims: Vec<Dim> = dims.iter().copied().filter(has).collect();
        let file = self.clone();
        let groups = 0..self.metadata.metadata().num_row_groups();
        groups.flat_map(move |group| match catch_panics(|| file.read_group(group, &dims, extras)) {
            Ok(chunks) => chunks.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    fn read_group(&self, group: usize, dims: &[Dim], extras: ExtraColumns) -> Result<Vec<Chunk>> {
        let dims = self.without_blank_columns(self.metadata.metadata().row_group(group), dims)?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.content.clone(), self.metadata.clone());
        let mut names: Vec<&str> = dims.iter().map(|dim| dim.name()).chain([TIME, COUNT, FOLDED]).collect();
        if extras.ids {
            names.push(ID);
        }
        if extras.seconds {
            names.push(SECONDS);
        }
        if extras.requests {
            names.push(REQUEST_HASH);
            names.extend(RequestCounts::COLUMNS);
        }
        let wanted = ProjectionMask::columns(builder.parquet_schema(), names);
        let reader =
            builder.with_projection(wanted).with_row_groups(vec![group]).with_batch_size(ROWS_IN_GROUP).build()?;
        reader.map(|rows| Chunk::new(&rows?, &dims).context("its columns are not those of the store")).collect()
    }

    /// `dims`, less those whose column is all nulls in this row group. Arrow would hash and compare such nulls one by
    /// one. A small group is not worth checking.
    fn without_blank_columns(&self, group: &RowGroupMetaData, dims: &[Dim]) -> Result<Vec<Dim>> {
        let mut dims = dims.to_vec();
        let rows = group.num_rows() as usize;
        if rows <= FEW_ROWS {
            return Ok(dims);
        }
        for column in group.columns().iter().filter(|column| column.compressed_size() < BLANK_COLUMN_BYTES) {
            let Some(at) = dims.iter().position(|dim| dim.name() == column.column_descr().name()) else { continue };
            let mut pages = SerializedPageReader::new(Arc::new(self.content.clone()), column, rows, None)?;
            // An empty dictionary means that every value is null.
            if matches!(pages.get_next_page()?, Some(Page::DictionaryPage { num_values: 0, .. })) {
                dims.remove(at);
            }
        }
        Ok(dims)
    }

    pub fn calls(&self) -> Result<Batch<CallRow>> {
        self.decode(Shape::Calls.dims(), ExtraColumns::ALL, Chunk::call)
    }

    /// Every call, with no measures and only these dimensions.
    pub fn ids_with(&self, dims: &[Dim]) -> Result<Batch<CallRow>> {
        self.decode(dims, ExtraColumns::IDS, Chunk::call)
    }

    pub fn counts(&self) -> Result<Batch<CountRow>> {
        self.decode(Shape::Counts.dims(), ExtraColumns::ALL, Chunk::count)
    }

    fn decode<R: Row>(
        &self,
        dims: &[Dim],
        extras: ExtraColumns,
        row_of: fn(&Chunk, usize, Sym) -> R,
    ) -> Result<Batch<R>> {
        let mut batch = Batch::default();
        for chunk in self.scan(dims, extras) {
            chunk?.add_to(&mut batch, row_of);
        }
        Ok(batch)
    }
}

/// Consecutive rows of a chunk that have the same text.
pub struct TextRun {
    number: usize,
    pub rows: Range<usize>,
}

/// Places in a dictionary, or [`NULL_KEY`].
#[derive(Clone)]
enum Keys {
    Constant(i32),
    /// Not by row, so that a busy hour which a watch keeps costs little more than its times.
    ByRun(Arc<[i32]>),
}

#[derive(Clone)]
pub struct TextColumn {
    pub dim: Dim,
    keys: Keys,
    values: StringArray,
}

impl TextColumn {
    /// The run's place in the dictionary, or `None` where it is null.
    #[inline]
    pub fn key(&self, run: &TextRun) -> Option<usize> {
        let key = match &self.keys {
            Keys::Constant(key) => *key,
            Keys::ByRun(keys) => keys[run.number],
        };
        // `NULL_KEY` is negative, so it becomes `None`.
        usize::try_from(key).ok()
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.keys, Keys::Constant(_))
    }

    pub fn value(&self, key: usize) -> &str {
        self.values.value(key)
    }

    pub fn dictionary_len(&self) -> usize {
        self.values.len()
    }

    pub fn text(&self, run: &TextRun) -> &str {
        self.key(run).map_or("", |key| self.value(key))
    }
}

/// Some thousands of consecutive rows of a file. Its copies share their memory.
#[derive(Clone)]
pub struct Chunk {
    pub times: ScalarBuffer<i64>,
    pub columns: Vec<TextColumn>,
    /// Where each run starts, and then where the last one ends.
    starts: Arc<[usize]>,
    ids: Option<FixedSizeBinaryArray>,
    counts: Option<ScalarBuffer<i64>>,
    folded: Option<ScalarBuffer<i64>>,
    request_hashes: Option<Int64Array>,
    seconds: Option<Float64Array>,
    request_counts: [Option<ScalarBuffer<i64>>; RequestCounts::COLUMNS.len()],
}

/// The key that every row has, if there is one.
fn constant_key(by_row: &Int32Array) -> Option<i32> {
    if by_row.null_count() == by_row.len() {
        return Some(NULL_KEY);
    }
    let keys = by_row.values();
    // Each key equals the one before it. Comparing slices checks many keys at a time.
    (by_row.null_count() == 0 && keys[1..] == keys[..keys.len() - 1]).then(|| keys[0])
}

/// The first row of each run in which no column changes, and then the number of rows.
fn run_starts<'a>(columns: impl Iterator<Item = &'a Int32Array>, rows: usize) -> Arc<[usize]> {
    let mut changes = vec![false; rows + 1];
    changes[0] = true;
    changes[rows] = true;
    for by_row in columns {
        let keys = by_row.values();
        let with_previous = keys[1..].iter().zip(keys.iter());
        for (change, (key, previous)) in changes[1..].iter_mut().zip(with_previous) {
            *change |= key != previous;
        }
        // A null's key is arbitrary, so a run also ends wherever nulls begin or end.
        for (start, end) in by_row.nulls().into_iter().flat_map(NullBuffer::valid_slices) {
            changes[start] = true;
            changes[end] = true;
        }
    }
    // A fast path for when every row is its own run.
    if !changes.contains(&false) {
        return (0..rows + 1).collect();
    }
    (0..rows + 1).filter(|&row| changes[row]).collect()
}

/// A column of text as Arrow gives it, with a key for each row.
struct ArrowColumn<'a> {
    dim: Dim,
    by_row: &'a Int32Array,
    values: &'a StringArray,
}

impl<'a> ArrowColumn<'a> {
    fn of(rows: &'a RecordBatch, dim: Dim) -> Option<ArrowColumn<'a>> {
        let array = rows.column_by_name(dim.name())?.as_dictionary_opt::<Int32Type>()?;
        Some(ArrowColumn { dim, by_row: array.keys(), values: array.values().as_string_opt()? })
    }

    /// The same column, with a key for each run. `starts` has the first row of each run, and then the number of rows.
    fn by_run(&self, starts: &[usize]) -> TextColumn {
        let by_row = self.by_row;
        let run_count = starts.len() - 1;
        let is_each_row_a_run = run_count == by_row.len();
        let keys = if let Some(key) = constant_key(by_row) {
            Keys::Constant(key)
        } else if is_each_row_a_run && by_row.null_count() == 0 {
            Keys::ByRun(by_row.values()[..].into())
        } else {
            let first_rows = &starts[..run_count];
            let key = |&row: &usize| if by_row.is_valid(row) { by_row.value(row) } else { NULL_KEY };
            Keys::ByRun(first_rows.iter().map(key).collect())
        };
        TextColumn { dim: self.dim, keys, values: self.values.clone() }
    }
}

impl Chunk {
    /// `None` if the time or one of `dims` is missing, or has another type.
    fn new(rows: &RecordBatch, dims: &[Dim]) -> Option<Chunk> {
        let columns: Vec<ArrowColumn> = dims.iter().map(|&dim| ArrowColumn::of(rows, dim)).collect::<Option<_>>()?;
        let varying = columns.iter().map(|column| column.by_row).filter(|by_row| constant_key(by_row).is_none());
        let starts = run_starts(varying, rows.num_rows());
        let numbers = |name| Some(rows.column_by_name(name)?.as_primitive_opt::<Int64Type>()?.values().clone());
        Some(Chunk {
            times: rows.column_by_name(TIME)?.as_primitive_opt::<TimestampMicrosecondType>()?.values().clone(),
            columns: columns.iter().map(|column| column.by_run(&starts)).collect(),
            starts,
            ids: rows.column_by_name(ID).and_then(|ids| ids.as_fixed_size_binary_opt()).cloned(),
            counts: numbers(COUNT),
            folded: numbers(FOLDED),
            request_hashes: rows.column_by_name(REQUEST_HASH).and_then(|hashes| hashes.as_primitive_opt()).cloned(),
            seconds: rows.column_by_name(SECONDS).and_then(|seconds| seconds.as_primitive_opt()).cloned(),
            request_counts: RequestCounts::COLUMNS.map(numbers),
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = TextRun> {
        self.starts.windows(2).enumerate().map(|(number, bounds)| TextRun { number, rows: bounds[0]..bounds[1] })
    }

    /// The run's text for each dimension. A field is empty where it is null, or its column was not read.
    pub fn fields(&self, run: &TextRun) -> Fields<'_> {
        let mut fields = [""; Dim::STORED];
        self.columns.iter().for_each(|column| fields[column.dim as usize] = column.text(run));
        fields
    }

    /// The row's call id, or 0 if ids were not read.
    pub fn id(&self, row: usize) -> u128 {
        self.ids.as_ref().and_then(|ids| ids.value(row).try_into().ok()).map_or(0, u128::from_be_bytes)
    }

    /// How many calls the row stands for.
    pub fn calls(&self, row: usize) -> u64 {
        self.counts.as_ref().map_or(1, |counts| counts[row] as u64)
    }

    /// The server's time for the row. Zero where it is not known, or was not read.
    fn micros(&self, row: usize) -> u64 {
        self.seconds.as_ref().filter(|seconds| seconds.is_valid(row)).map_or(0, |seconds| to_micros(seconds.value(row)))
    }

    /// The row's request hash and duration. Each is `None` where it is null or zero, or its column was not read.
    pub fn measures(&self, row: usize) -> Measures {
        let hashes = self.request_hashes.as_ref().filter(|hashes| hashes.is_valid(row));
        Measures {
            request_hash: hashes.and_then(|hashes| NonZeroU64::new(hashes.value(row) as u64)),
            micros: Measures::duration(self.micros(row) as i64),
        }
    }

    /// The amounts of one row of counts. A column that is absent, or was not read, gives 0.
    pub fn amounts(&self, row: usize) -> Amounts {
        let number = |column: &Option<ScalarBuffer<i64>>| column.as_ref().map_or(0, |numbers| numbers[row] as u32);
        Amounts {
            calls: self.calls(row),
            folded: number(&self.folded),
            micros: self.micros(row),
            requests: RequestCounts::from_columns(self.request_counts.each_ref().map(number)),
        }
    }

    /// The sum of some rows' amounts, without their counts of different requests.
    #[inline]
    pub fn amounts_of(&self, rows: Range<usize>) -> Amounts {
        let sum = |column: &ScalarBuffer<i64>| column[rows.clone()].iter().sum::<i64>();
        Amounts {
            calls: self.counts.as_ref().map_or(rows.len() as u64, |counts| sum(counts) as u64),
            folded: self.folded.as_ref().map_or(0, |folded| sum(folded) as u32),
            micros: if self.seconds.is_some() { rows.clone().map(|row| self.micros(row)).sum() } else { 0 },
            requests: RequestCounts::default(),
        }
    }

    pub fn call(&self, row: usize, label_set: Sym) -> CallRow {
        CallRow::new(self.id(row), Time(self.times[row]), label_set, self.measures(row))
    }

    fn count(&self, row: usize, label_set: Sym) -> CountRow {
        CountRow { time: Time(self.times[row]), label_set, amounts: self.amounts(row) }
    }

    pub fn add_to<R: Row>(&self, batch: &mut Batch<R>, row_of: fn(&Chunk, usize, Sym) -> R) {
        for run in self.runs() {
            let label_set = batch.intern(&self.fields(&run));
            batch.rows.extend(run.rows.map(|row| row_of(self, row, label_set)));
        }
    }
}
