//! Reads a file's columns by their names, a row group at a time.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{Array, AsArray, FixedSizeBinaryArray, Int32Array, RecordBatch, StringArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Int32Type, Int64Type, Schema, TimestampMicrosecondType};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::{COUNT, FOLDED, FULL, ID, ROWS_AT_ONCE, ROWS_IN_GROUP, Shape, TIME, checksum};
use crate::model::{Batch, Dim, Fields, Row, Time, catching};

/// A file of format 1 that is this large counts as full, so that it need not be written again to say so.
const LARGE_UNMARKED: usize = 8 << 20;

#[derive(Clone)]
pub struct ParquetFile {
    content: Bytes,
    shape: Shape,
    metadata: ArrowReaderMetadata,
    /// Whether it takes no more calls. That is never undone.
    pub is_full: bool,
}

impl ParquetFile {
    pub fn open(content: Bytes, shape: Shape) -> Result<ParquetFile> {
        let has_checksum = checksum::check(&content)?;
        let plain = catching(|| Ok(ArrowReaderMetadata::load(&content, ArrowReaderOptions::new())?))?;
        let dims = shape.dims().iter().filter(|dim| !Dim::OPTIONAL.contains(dim)).map(|dim| dim.name());
        for name in dims.chain([TIME, if shape == Shape::Calls { ID } else { COUNT }]) {
            ensure!(plain.schema().column_with_name(name).is_some(), "it has no column `{name}`");
        }
        let as_dictionary = |field: &FieldRef| match field.data_type() {
            DataType::Utf8 => Field::new_dictionary(field.name(), DataType::Int32, DataType::Utf8, true).into(),
            _ => field.clone(),
        };
        let schema = Schema::new(plain.schema().fields().iter().map(as_dictionary).collect::<Vec<_>>());
        let options = ArrowReaderOptions::new().with_schema(schema.into());
        let metadata = ArrowReaderMetadata::try_new(plain.metadata().clone(), options)?;
        let mut marks = plain.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let is_full = marks.any(|it| it.key == FULL) || !has_checksum && content.len() >= LARGE_UNMARKED;
        Ok(ParquetFile { content, shape, metadata, is_full })
    }

    /// Reads the time, the count, and the columns asked for.
    pub fn scan(&self, dims: &[Dim], with_ids: bool) -> impl Iterator<Item = Result<Chunk>> + Send + use<> {
        let has = |dim: &Dim| self.metadata.schema().column_with_name(dim.name()).is_some();
        let (file, dims): (_, Vec<Dim>) = (self.clone(), dims.iter().copied().filter(has).collect());
        let groups = 0..self.metadata.metadata().num_row_groups();
        groups.flat_map(move |group| match catching(|| file.read_group(group, &dims, with_ids)) {
            Ok(chunks) => chunks.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    fn read_group(&self, group: usize, dims: &[Dim], with_ids: bool) -> Result<Vec<Chunk>> {
        let dims = self.with_text(self.metadata.metadata().row_group(group), dims)?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.content.clone(), self.metadata.clone());
        let names = dims.iter().map(|dim| dim.name()).chain([TIME, COUNT, FOLDED]).chain(with_ids.then_some(ID));
        let wanted = ProjectionMask::columns(builder.parquet_schema(), names);
        let reader =
            builder.with_projection(wanted).with_row_groups(vec![group]).with_batch_size(ROWS_IN_GROUP).build()?;
        reader.map(|rows| Chunk::new(&rows?, &dims).context("its columns are not those of the store")).collect()
    }

    /// Leaves out the columns of a large group that hold only nulls, which Arrow would hash and compare one by one.
    fn with_text(&self, group: &RowGroupMetaData, dims: &[Dim]) -> Result<Vec<Dim>> {
        let (mut dims, rows) = (dims.to_vec(), group.num_rows() as usize);
        for column in group.columns().iter().filter(|_| rows > ROWS_AT_ONCE) {
            let Some(at) = dims.iter().position(|dim| dim.name() == column.column_descr().name()) else { continue };
            let mut pages = SerializedPageReader::new(Arc::new(self.content.clone()), column, rows, None)?;
            if matches!(pages.get_next_page()?, Some(Page::DictionaryPage { num_values: 0, .. })) {
                dims.remove(at);
            }
        }
        Ok(dims)
    }

    pub fn decode(&self) -> Result<Batch> {
        self.decode_only(self.shape.dims())
    }

    /// Every row, with only these columns.
    pub fn decode_only(&self, dims: &[Dim]) -> Result<Batch> {
        let mut batch = Batch::default();
        for chunk in self.scan(dims, true) {
            let chunk = chunk?;
            for run in chunk.runs() {
                let profile = batch.intern(&chunk.fields(&run));
                batch.rows.extend(run.rows.map(|row| match self.shape {
                    Shape::Calls => Row { id_or_count: chunk.id(row), time: Time(chunk.times[row]), profile, input: 0 },
                    Shape::Counts => Row::counted(profile, Time(chunk.times[row]), chunk.calls(row), chunk.folded(row)),
                }));
            }
        }
        Ok(batch)
    }
}

/// Consecutive rows of a chunk that have the same text.
pub struct TextRun {
    number: usize,
    pub rows: Range<usize>,
}

#[derive(Clone)]
pub struct TextColumn {
    pub dim: Dim,
    /// One for each run, so that a busy hour which a watch keeps costs little more than its times. Negative for null.
    keys: Arc<[i32]>,
    values: StringArray,
}

impl TextColumn {
    /// The run's place in the dictionary, or `None` where it is null.
    pub fn key(&self, run: &TextRun) -> Option<usize> {
        self.keys[run.number].try_into().ok()
    }

    pub fn value(&self, key: usize) -> &str {
        self.values.value(key)
    }

    pub fn dictionary_len(&self) -> usize {
        self.values.len()
    }

    fn text(&self, run: &TextRun) -> &str {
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
}

impl Chunk {
    fn new(rows: &RecordBatch, dims: &[Dim]) -> Option<Chunk> {
        let column = |&dim: &Dim| {
            let array = rows.column_by_name(dim.name())?.as_dictionary_opt::<Int32Type>()?;
            Some((dim, array.keys(), array.values().as_string_opt()?))
        };
        let columns: Vec<(Dim, &Int32Array, &StringArray)> = dims.iter().map(column).collect::<Option<_>>()?;
        let mut changes = vec![false; rows.num_rows()];
        for (_, by_row, _) in &columns {
            let keys = by_row.values();
            for ((change, key), before) in changes.iter_mut().skip(1).zip(keys.iter().skip(1)).zip(keys.iter()) {
                *change |= key != before;
            }
            for (start, end) in by_row.nulls().into_iter().flat_map(NullBuffer::valid_slices) {
                changes[start] = true;
                changes.get_mut(end).into_iter().for_each(|change| *change = true);
            }
        }
        let starts: Arc<[usize]> =
            (0..=changes.len()).filter(|&row| row == 0 || changes.get(row) != Some(&false)).collect();
        let by_run = |(dim, by_row, values): (Dim, &Int32Array, &StringArray)| {
            let key = |&row: &usize| if by_row.is_valid(row) { by_row.value(row) } else { -1 };
            TextColumn { dim, keys: starts[..starts.len() - 1].iter().map(key).collect(), values: values.clone() }
        };
        let numbers = |name| Some(rows.column_by_name(name)?.as_primitive_opt::<Int64Type>()?.values().clone());
        Some(Chunk {
            times: rows.column_by_name(TIME)?.as_primitive_opt::<TimestampMicrosecondType>()?.values().clone(),
            columns: columns.into_iter().map(by_run).collect(),
            starts,
            ids: rows.column_by_name(ID).and_then(|ids| ids.as_fixed_size_binary_opt()).cloned(),
            counts: numbers(COUNT),
            folded: numbers(FOLDED),
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = TextRun> {
        self.starts.windows(2).enumerate().map(|(number, bounds)| TextRun { number, rows: bounds[0]..bounds[1] })
    }

    /// Empty where the run has none, or the column was not read.
    pub fn fields(&self, run: &TextRun) -> Fields<'_> {
        let mut fields = [""; Dim::STORED];
        self.columns.iter().for_each(|column| fields[column.dim as usize] = column.text(run));
        fields
    }

    pub fn id(&self, row: usize) -> u128 {
        self.ids.as_ref().and_then(|ids| ids.value(row).try_into().ok()).map_or(0, u128::from_be_bytes)
    }

    /// How many calls the row stands for.
    pub fn calls(&self, row: usize) -> u64 {
        self.counts.as_ref().map_or(1, |counts| counts[row] as u64)
    }

    /// How many members the row stands for, if it does not name one.
    pub fn folded(&self, row: usize) -> u32 {
        self.folded.as_ref().map_or(0, |folded| folded[row] as u32)
    }
}
