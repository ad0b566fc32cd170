//! What records come in: JSON, delimited text and Parquet, alone or in archives.

mod archive;
mod frames;
mod guard;
mod header;
mod parquet;
mod parquet_depth;
mod sniff;
mod table;

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::sync::Arc;

use bytes::Bytes;

pub use archive::ArchiveEntry;

use super::collector::{PositionUnit, ReadSummary, Sink};
use super::decode::{Fault, InflationMeter, Metered, Text};
use super::workers::Workers;
use archive::ZipKind;
use sniff::{BinaryFormat, TextFormat};

/// A must-gather in a zip in a bundle of attachments.
const MOST_NESTED_ARCHIVES: usize = 3;
/// A zip or Parquet file cannot be streamed, so inside an archive it is held in memory.
const LARGEST_IN_MEMORY: u64 = 256 << 20;

pub struct Content<'a> {
    pub bytes: Box<dyn Read + 'a>,
    /// The same bytes, if they can be read in any order.
    pub file: Option<Arc<File>>,
}

/// Reads an input to its end. It has one file, or any number if it is an archive, and each gets a sink of its own.
pub fn read<S: Sink>(source: Content, sink_for: &dyn Fn(&ArchiveEntry) -> S) -> Vec<(S, ReadSummary)> {
    let meter = InflationMeter::default();
    let mut walk = Walk { meter: &meter, sink_for, files: Vec::new() };
    let depth = 0;
    walk.read(Box::new(Metered { bytes: source.bytes, meter: &meter }), source.file, &ArchiveEntry::default(), depth);
    walk.files
}

struct Walk<'a, S> {
    meter: &'a InflationMeter,
    sink_for: &'a dyn Fn(&ArchiveEntry) -> S,
    files: Vec<(S, ReadSummary)>,
}

/// Bytes that can be read in any order.
enum Seekable {
    File(File),
    InMemory(Bytes),
}

impl<S: Sink> Walk<'_, S> {
    /// Reads one file, or each file in it if it is an archive. `depth` is the number of archives around it. `entry` has
    /// its path inside them, which is empty for the input itself. `file` has the same content as `bytes`, if that is a
    /// local file, so that a zip or Parquet file can be read in place.
    fn read(&mut self, bytes: Box<dyn Read + '_>, file: Option<Arc<File>>, entry: &ArchiveEntry, depth: usize) {
        let mut decoded = Text::open(bytes, self.meter);
        let head = decoded.head();
        let files_before = self.files.len();
        let Some(binary_format) = sniff::binary_format(&head) else {
            return self.read_text(head, decoded, PositionUnit::Line, entry);
        };
        let result = match binary_format {
            BinaryFormat::Tar | BinaryFormat::Zip if depth == MOST_NESTED_ARCHIVES => {
                Err(Fault::Broken(format!("it is inside {depth} archives, which is the limit; unpack them first")))
            }
            BinaryFormat::Tar => self.read_tar(&head, decoded, entry, depth),
            BinaryFormat::Zip => {
                self.seekable(&head, decoded, file, depth).and_then(|seekable| self.read_zip(seekable, entry, depth))
            }
            BinaryFormat::Parquet => {
                self.seekable(&head, decoded, file, depth).and_then(|seekable| self.read_parquet(seekable, entry))
            }
        };
        if let Err(fault) = result {
            self.note_damaged(entry, fault, files_before);
        }
        if self.files.len() == files_before {
            self.note_other(entry, "an archive with no files in it");
        }
    }

    /// Reports a damaged archive or Parquet file. `self.files[first..]` came out of it: they are kept if it is only cut
    /// short, and otherwise discarded.
    fn note_damaged(&mut self, entry: &ArchiveEntry, fault: Fault, first: usize) {
        if matches!(fault, Fault::CutShort) && self.files.len() > first {
            let incomplete = Some("it is cut short, so some of its files may be missing".into());
            return self.note(entry, ReadSummary { recognised: true, incomplete, ..ReadSummary::default() });
        }
        for (sink, _) in self.files.drain(first..) {
            sink.discard();
        }
        let mut summary = ReadSummary::default();
        summary.note_fault(fault);
        self.note(entry, summary);
    }

    /// Adds a result for a file that gives no calls.
    fn note(&mut self, entry: &ArchiveEntry, summary: ReadSummary) {
        self.files.push(((self.sink_for)(entry), summary));
    }

    fn note_other(&mut self, entry: &ArchiveEntry, what: &str) {
        self.note(entry, ReadSummary { looks_like: Some(what.into()), ..ReadSummary::default() });
    }

    /// Reads a file of JSON or delimited text. `head` has been read from `text` already.
    fn read_text(&mut self, head: Vec<u8>, mut text: Text, unit: PositionUnit, entry: &ArchiveEntry) {
        let sink = (self.sink_for)(entry);
        let text_format = sniff::text_format(&head, sink.hints().columns);
        let mut summary = Workers::run_all(&sink, self.meter, |workers| match text_format {
            TextFormat::Json => frames::read(head, &mut text, unit, workers),
            TextFormat::Table(layout) => table::read(&head, &mut text, layout, workers),
            TextFormat::Unsupported(cause) => {
                workers.run_here(|intake| intake.collector.summary.refusal = Some(cause.into()))
            }
            TextFormat::Other(what) => workers.run_here(|intake| intake.collector.foreign(&what)),
        });
        if let Some(fault) = text.fault() {
            summary.note_fault(fault);
        }
        self.files.push((sink, summary));
    }

    /// Reads one file of an archive, or notes why it could not be opened.
    fn read_archived(&mut self, entry: ArchiveEntry, bytes: Result<&mut dyn Read, String>, depth: usize) {
        // Past the limit on inflating, what is left would all be refused for the same reason.
        if self.meter.check().is_err() {
            return;
        }
        match bytes {
            Ok(bytes) => self.read(Box::new(bytes), None, &entry, depth + 1),
            Err(cause) => self.note(&entry, ReadSummary::refused(cause)),
        }
    }

    fn read_tar(&mut self, head: &[u8], mut decoded: Text, archive: &ArchiveEntry, depth: usize) -> Result<(), Fault> {
        let mut visit = |entry, bytes: Result<&mut dyn Read, String>| self.read_archived(entry, bytes, depth);
        let ended = archive::each_in_tar(head.chain(&mut decoded), archive, &mut visit);
        // An error with no bytes left after it means that the tar is cut short, and not corrupt.
        let is_at_end = decoded.fill(&mut [0]) == 0;
        if let Some(fault) = decoded.fault() {
            return Err(fault);
        }
        match ended {
            Ok(()) => Ok(()),
            Err(cause) if is_at_end || cause.kind() == ErrorKind::UnexpectedEof => Err(Fault::CutShort),
            Err(cause) => Err(Fault::Broken(format!("its tar data is corrupt ({cause})"))),
        }
    }

    /// Reads each file in a zip. An Excel workbook is a zip too, and is refused.
    fn read_zip(&mut self, seekable: Seekable, archive: &ArchiveEntry, depth: usize) -> Result<(), Fault> {
        let mut visit = |entry, bytes: Result<&mut dyn Read, String>| self.read_archived(entry, bytes, depth);
        let result = match seekable {
            Seekable::File(file) => archive::each_in_zip(BufReader::new(file), archive, &mut visit),
            Seekable::InMemory(bytes) => archive::each_in_zip(Cursor::new(bytes), archive, &mut visit),
        };
        let kind = result.map_err(|cause| Fault::Broken(format!("its zip data is corrupt or cut short ({cause})")))?;
        if matches!(kind, ZipKind::Workbook) {
            self.note(archive, ReadSummary::refused(sniff::WORKBOOK.into()));
        }
        self.meter.check().map_err(|limit| Fault::Broken(limit.to_string()))
    }

    /// Reads a Parquet file by turning each row into a line of JSON. A file of apihog's own store is only noted.
    fn read_parquet(&mut self, seekable: Seekable, entry: &ArchiveEntry) -> Result<(), Fault> {
        let opened = match seekable {
            Seekable::File(file) => parquet::open_as_json_lines(file, self.meter),
            Seekable::InMemory(bytes) => parquet::open_as_json_lines(bytes, self.meter),
        };
        let Some(json_lines) = opened.map_err(|cause| Fault::Broken(parquet::describe(&cause)))? else {
            self.note_other(entry, "a Parquet file of apihog's store; to read a store, use --store");
            return Ok(());
        };
        let mut text = Text::open(Box::new(json_lines), self.meter);
        let head = text.head();
        let has_no_rows = head.is_empty() && !text.ended_in_error();
        if has_no_rows {
            self.note(entry, ReadSummary { recognised: true, ..ReadSummary::default() });
        } else {
            self.read_text(head, text, PositionUnit::Row, entry);
        }
        Ok(())
    }

    /// Makes a zip or Parquet file seekable, since its index is at its end. A plain local file is read in place, any
    /// other input is copied to a temporary file, and a file inside an archive is held in memory.
    fn seekable(
        &self,
        head: &[u8],
        mut decoded: Text,
        file: Option<Arc<File>>,
        depth: usize,
    ) -> Result<Seekable, Fault> {
        let seekable = match file {
            Some(file) if decoded.compression.is_none() => self.in_place(&file).map(Seekable::File),
            _ if depth == 0 => spool(head.chain(&mut decoded)).map(Seekable::File),
            _ => read_into_memory(head.chain(&mut decoded)).map(Seekable::InMemory),
        };
        if let Some(fault) = decoded.fault() {
            return Err(fault);
        }
        seekable.map_err(|cause| Fault::Broken(cause.to_string()))
    }

    /// Another handle on a local file. Its reads bypass the meter, so its whole size is counted now.
    fn in_place(&self, file: &File) -> io::Result<File> {
        self.meter.add_raw(file.metadata()?.len());
        file.try_clone()
    }
}

fn spool(mut bytes: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut bytes, &mut file)?;
    Ok(file)
}

fn read_into_memory(bytes: impl Read) -> io::Result<Bytes> {
    let mut buffer = Vec::new();
    if bytes.take(LARGEST_IN_MEMORY + 1).read_to_end(&mut buffer)? as u64 > LARGEST_IN_MEMORY {
        let limit = LARGEST_IN_MEMORY >> 20;
        return Err(io::Error::other(format!(
            "it is larger than the limit of {limit} MiB inside an archive; unpack that first"
        )));
    }
    Ok(buffer.into())
}
