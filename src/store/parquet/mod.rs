//! Batches to Parquet and back.

mod checksum;
mod read;
mod write;

pub use read::{Chunk, ParquetFile, TextColumn, TextRun};
pub use write::{Encoder, encode_calls, encode_counts};

use crate::model::Dim;

const TIME: &str = "time";
const ID: &str = "id";
const COUNT: &str = "calls";
const FOLDED: &str = "folded";
const REQUEST_HASH: &str = "request_hash";
const SECONDS: &str = "seconds";
/// The key in a file's metadata that says that it takes no more calls.
const FULL: &str = "apihog.full";
const ROWS_AT_ONCE: usize = 32 << 10;
const ROWS_IN_GROUP: usize = 8 * ROWS_AT_ONCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// A row for each call: its time, its id, its measures and every stored dimension.
    Calls,
    /// A row for each label set and interval: its start, its amounts, and the dimensions that rollups keep.
    Counts,
}

impl Shape {
    pub fn dims(self) -> &'static [Dim] {
        &Dim::ALL[..if self == Shape::Calls { Dim::STORED } else { Dim::ROLLED_UP }]
    }
}

/// The columns of numbers that are read only when they are needed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ExtraColumns {
    pub ids: bool,
    pub seconds: bool,
    /// The hash of each call, or how many different requests each row of counts has.
    pub requests: bool,
}

impl ExtraColumns {
    pub const NONE: ExtraColumns = ExtraColumns { ids: false, seconds: false, requests: false };
    pub const IDS: ExtraColumns = ExtraColumns { ids: true, ..ExtraColumns::NONE };
    pub const ALL: ExtraColumns = ExtraColumns { ids: true, seconds: true, requests: true };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Batch, CallRow, Measures, Time};

    /// Some have no hash, and some no duration.
    fn call(number: usize, label_set: u32) -> CallRow {
        let request_hash = (u64::MAX / 2 * (number as u64 % 3)).try_into().ok();
        let measures = Measures { request_hash, micros: Measures::duration(number as i64 % 5 * 1_000_000_007) };
        CallRow::new(number as u128, Time(number as i64), label_set, measures)
    }

    #[test]
    fn text_that_only_a_later_group_has_is_read_back() {
        let mut batch = Batch::default();
        let mut fields = [""; Dim::STORED];
        fields[Dim::Operation as usize] = "iam.GetUser";
        let plain = batch.intern(&fields);
        fields[Dim::Message as usize] = "rare";
        let rare = batch.intern(&fields);
        let rows = ROWS_IN_GROUP + 2 * ROWS_AT_ONCE;
        let label_set = |row: usize| if row + 1 < rows { plain } else { rare };
        batch.rows.extend((0..rows).map(|row| call(row, label_set(row))));
        let read = ParquetFile::open(encode_calls(&batch, false).unwrap(), Shape::Calls).unwrap().calls().unwrap();
        assert_eq!((read.rows.len(), read.digest()), (rows, batch.digest()));
        assert_eq!(read.fields(read.rows[rows - 1].label_set), fields);
    }

    #[test]
    fn no_flipped_bit_changes_what_is_read() {
        let mut batch = Batch::default();
        let label_set = batch.intern(&["text"; Dim::STORED]);
        batch.rows.extend((0..9).map(|number| call(number, label_set)));
        let whole = encode_calls(&batch, true).unwrap();
        for bit in 0..8 * whole.len() {
            let mut damaged = whole.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            if let Ok(read) = ParquetFile::open(damaged.into(), Shape::Calls).and_then(|file| file.calls()) {
                assert_eq!(read.digest(), batch.digest(), "bit {bit}");
            }
        }
    }
}
