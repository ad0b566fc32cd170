//! Turns an input's bytes into UTF-8 text, whatever it was compressed with.

use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// How much is looked at to recognise an input.
const HEAD: u64 = 64 << 10;
/// Firehose compresses what CloudWatch Logs has compressed already.
const MOST_LAYERS: usize = 3;
/// An input may inflate to this, plus `LARGEST_RATIO` times its own size. Audit logs inflate 10 to 50 times.
const FREE_INFLATED_BYTES: u64 = 128 << 20;
const LARGEST_RATIO: u64 = 400;

pub enum Fault {
    /// What came before the end is good.
    CutShort,
    /// Nothing that was read can be trusted.
    Broken(String),
}

/// How far one input has inflated, in all the archives and encodings inside it.
#[derive(Default)]
pub struct InflationMeter {
    raw: AtomicU64,
    inflated: AtomicU64,
}

impl InflationMeter {
    /// Counts bytes of the input as stored, each of which raises the limit on inflated bytes.
    pub fn add_raw(&self, raw_bytes: u64) {
        self.raw.fetch_add(raw_bytes, Relaxed);
    }

    /// Fails if the limit has been passed.
    pub fn check(&self) -> io::Result<()> {
        self.add_inflated(0)
    }

    /// Counts inflated bytes, and fails past the limit.
    pub fn add_inflated(&self, bytes: u64) -> io::Result<()> {
        let inflated = self.inflated.fetch_add(bytes, Relaxed).saturating_add(bytes);
        if inflated <= FREE_INFLATED_BYTES + LARGEST_RATIO * self.raw.load(Relaxed) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it inflates past the limit of {LARGEST_RATIO} times its size; decompress it first"
        )))
    }
}

/// Counts an input's own bytes as they are read, which raises its limit on inflated bytes.
pub struct Metered<'a, R> {
    pub bytes: R,
    pub meter: &'a InflationMeter,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(into).inspect(|&read| self.meter.add_raw(read as u64))
    }
}

/// Reads to the first fault, which then looks like the end and is kept for [`Text::fault`].
pub struct Text<'a> {
    decoded: Box<dyn Read + 'a>,
    meter: &'a InflationMeter,
    pub compression: Option<&'static str>,
    fault: Option<io::Error>,
}

/// Undoes each layer of compression, and notes the innermost in `compression`.
fn inflate<'a>(
    mut bytes: Box<dyn Read + 'a>,
    compression: &mut Option<&'static str>,
) -> io::Result<Box<dyn Read + 'a>> {
    for _ in 0..MOST_LAYERS {
        let mut magic = Vec::with_capacity(4);
        bytes.by_ref().take(4).read_to_end(&mut magic)?;
        let whole = Cursor::new(magic.clone()).chain(bytes);
        (bytes, *compression) = match magic[..] {
            [0x1f, 0x8b, ..] => (super::gzip::inflate(whole)?, Some("gzip")),
            // A frame of data, or a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                (Box::new(zstd::Decoder::new(whole)?) as _, Some("zstd"))
            }
            _ => return Ok(Box::new(whole)),
        };
    }
    Ok(bytes)
}

impl<'a> Text<'a> {
    /// Decompresses `bytes`, and converts them to UTF-8 if a byte-order mark names another encoding.
    pub fn open(bytes: Box<dyn Read + 'a>, meter: &'a InflationMeter) -> Text<'a> {
        let mut compression = None;
        match inflate(bytes, &mut compression) {
            Ok(plain) => {
                let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
                Text { decoded: Box::new(decoded), meter, compression, fault: None }
            }
            Err(error) => Text { decoded: Box::new(io::empty()), meter, compression, fault: Some(error) },
        }
    }

    /// Reads the first bytes, by which the format is recognised. Later reads go on after them.
    pub fn head(&mut self) -> Vec<u8> {
        let mut head = vec![0; HEAD as usize];
        let filled = self.fill(&mut head);
        head.truncate(filled);
        head
    }

    /// Reads until `into` is full or the text ends.
    pub fn fill(&mut self, into: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < into.len()
            && let Ok(read @ 1..) = self.read(&mut into[filled..])
        {
            filled += read;
        }
        filled
    }

    fn read_and_meter(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.decoded.read(into)?;
        self.meter.add_inflated(read as u64)?;
        Ok(read)
    }

    /// Whether the text ended because it could not be read further.
    pub fn ended_in_error(&self) -> bool {
        self.fault.is_some()
    }

    pub fn fault(self) -> Option<Fault> {
        self.fault.map(|error| match (error.kind(), self.compression) {
            (ErrorKind::UnexpectedEof, _) => Fault::CutShort,
            (ErrorKind::InvalidInput | ErrorKind::InvalidData, Some(kind)) => {
                Fault::Broken(format!("its {kind} data is corrupt ({error})"))
            }
            _ => Fault::Broken(error.to_string()),
        })
    }
}

impl Read for Text<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.fault.is_none() {
            match self.read_and_meter(into) {
                Ok(read) => return Ok(read),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => self.fault = Some(error),
            }
        }
        Ok(0)
    }
}
