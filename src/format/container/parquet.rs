//! Parquet, as lines of JSON, so that its structs, maps and lists are read as any record's are.

use std::io::{self, Cursor, Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::datatypes::{DataType, FieldRef, Schema};
use arrow::json::WriterBuilder;
use arrow::json::writer::LineDelimited;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::ChunkReader;

use super::parquet_depth;
use crate::format::decode::InflationMeter;
use crate::format::json::LARGEST_RECORD;
use crate::model::{Dim, catch_panics};

const ROWS_AT_ONCE: usize = 256;
const LARGEST_BATCH: usize = 4 * LARGEST_RECORD;
/// Arrow reads columns by recursion. A list or map takes two levels.
const DEEPEST_COLUMN: usize = 64;
/// A row group's declared size is capped at this, so that a damaged one cannot overflow the meter.
const LARGEST_DECLARED_SIZE: i64 = 1 << 50;

pub struct Lines {
    batches: ParquetRecordBatchReader,
    unread: Cursor<Vec<u8>>,
}

/// Opens a Parquet file as a stream of JSON lines. `None` for a file of apihog's own store.
pub fn open_as_json_lines(file: impl ChunkReader + 'static, meter: &InflationMeter) -> Result<Option<Lines>> {
    catch_panics(|| {
        if parquet_depth::of(&file).context("its footer is damaged, or it is cut short")? > DEEPEST_COLUMN {
            bail!("its columns are nested deeper than the limit of {DEEPEST_COLUMN} levels");
        }
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file)?;
        let file_metadata =
            ArrowReaderMetadata::try_new(footer.into(), ArrowReaderOptions::new().with_skip_arrow_metadata(true))?;
        if is_of_store(file_metadata.schema()) {
            return Ok(None);
        }
        // Pages are inflated before the meter sees any of their text, so their declared size is counted first.
        for group in file_metadata.metadata().row_groups() {
            meter.add_inflated(group.total_byte_size().clamp(0, LARGEST_DECLARED_SIZE) as u64)?;
        }
        let metadata = with_text_as_views(&file_metadata)?;
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata).with_batch_size(ROWS_AT_ONCE);
        Ok(Some(Lines { batches: batches.build()?, unread: Cursor::default() }))
    })
}

/// The metadata with a schema that reads text as Arrow's string views, which do not copy a dictionary's text for each
/// row.
fn with_text_as_views(file_metadata: &ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let schema = Schema::new(file_metadata.schema().fields().iter().map(with_views).collect::<Vec<_>>());
    let options = ArrowReaderOptions::new().with_schema(schema.into());
    Ok(ArrowReaderMetadata::try_new(file_metadata.metadata().clone(), options)?)
}

fn is_of_store(schema: &Schema) -> bool {
    [Dim::PrincipalId, Dim::Via, Dim::Outcome].iter().all(|dim| schema.column_with_name(dim.name()).is_some())
}

/// The field with its text and bytes, at any depth, read as string views. Bytes are included because Hive's
/// writers do not mark text as such.
fn with_views(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Utf8 | DataType::Binary => DataType::Utf8View,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        DataType::List(item) => DataType::List(with_views(item)),
        DataType::Map(entries, is_sorted) => DataType::Map(with_views(entries), *is_sorted),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

/// A buffer that refuses to grow far past `LARGEST_BATCH`.
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > LARGEST_BATCH {
            let limit = LARGEST_BATCH >> 20;
            return Err(io::Error::other(format!("{ROWS_AT_ONCE} rows are larger than the limit of {limit} MiB")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Lines {
    /// The next batch of rows, as JSON lines. Empty at the end.
    fn next_lines(&mut self) -> Result<Vec<u8>> {
        let Some(batch) = self.batches.next().transpose()? else { return Ok(Vec::new()) };
        if batch.num_columns() == 0 {
            bail!("it has no columns");
        }
        let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Bounded(Vec::new()));
        writer.write(&batch)?;
        Ok(writer.into_inner().0)
    }
}

impl Read for Lines {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.unread.position() == self.unread.get_ref().len() as u64 {
            let lines = catch_panics(|| self.next_lines());
            self.unread = Cursor::new(lines.map_err(|cause| io::Error::other(describe(&cause)))?);
        }
        self.unread.read(into)
    }
}

pub fn describe(cause: &anyhow::Error) -> String {
    format!("it cannot be read as Parquet ({cause})")
}
