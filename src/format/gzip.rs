//! gzip. A trail is thousands of small files, and libdeflate inflates each at once three times as fast as a stream does.

use std::cell::Cell;
use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;

/// Larger files are streamed.
const LARGEST_COMPRESSED: u64 = 1 << 20;
const LARGEST_INFLATED: usize = 8 << 20;
/// The first bytes of each member of a gzip file.
const MEMBER_START: &[u8] = b"\x1f\x8b\x08";

thread_local! {
    /// Fresh memory for each file would cost more than inflating it.
    static SPARE: Cell<Vec<u8>> = Cell::default();
}

struct Inflated {
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Read for Inflated {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        (&self.buffer[self.unread.clone()]).read(into).inspect(|read| self.unread.start += read)
    }
}

impl Drop for Inflated {
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.buffer));
    }
}

/// Inflates a small file in one step, and any other as a stream.
pub fn inflate<'a>(mut bytes: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut compressed = Vec::with_capacity(128 << 10);
    let read = bytes.by_ref().take(LARGEST_COMPRESSED).read_to_end(&mut compressed)?;
    let is_whole = (read as u64) < LARGEST_COMPRESSED;
    if is_whole && let Some(inflated) = inflate_whole(&compressed) {
        return Ok(Box::new(inflated));
    }
    Ok(Box::new(MultiGzDecoder::new(Cursor::new(compressed).chain(bytes))))
}

/// Inflates a whole file with libdeflate. `None` unless it is one small, undamaged gzip member: libdeflate would stop
/// after the first of several.
fn inflate_whole(compressed: &[u8]) -> Option<Inflated> {
    // A member ends in its inflated length.
    let length = u32::from_le_bytes(*compressed.last_chunk()?) as usize;
    if length == 0 || length > LARGEST_INFLATED || memchr::memmem::find(&compressed[1..], MEMBER_START).is_some() {
        return None;
    }
    let mut inflated = Inflated { buffer: SPARE.take(), unread: 0..length };
    inflated.buffer.resize(inflated.buffer.len().max(length), 0);
    let written = libdeflater::Decompressor::new().gzip_decompress(compressed, &mut inflated.buffer[..length]);
    (written == Ok(length)).then_some(inflated)
}
