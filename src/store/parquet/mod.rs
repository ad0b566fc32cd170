//! Batches to Parquet and back.

mod checksum;
mod read;
mod write;

pub use read::{Chunk, ParquetFile, TextRun};
pub use write::{Encoder, encode};

use crate::model::Dim;

const TIME: &str = "time";
const ID: &str = "id";
const COUNT: &str = "calls";
const FOLDED: &str = "folded";
/// The key in a file's metadata that says that it takes no more calls.
const FULL: &str = "apihog.full";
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
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Batch, Row, Time};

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
            id_or_count: row as u128,
            time: Time(row as i64),
            profile: profile(row),
            input: 0,
        }));
        let read =
            ParquetFile::open(encode(&batch, Shape::Calls, false).unwrap(), Shape::Calls).unwrap().decode().unwrap();
        assert_eq!((read.rows.len(), read.digest()), (rows, batch.digest()));
        assert_eq!(read.fields(read.rows[rows - 1].profile), fields);
    }

    #[test]
    fn no_flipped_bit_changes_what_is_read() {
        let mut batch = Batch::default();
        let profile = batch.intern(&["text"; Dim::STORED]);
        batch.rows.extend((0..9).map(|id| Row { id_or_count: id, time: Time(id as i64), profile, input: 0 }));
        let whole = encode(&batch, Shape::Calls, true).unwrap();
        for bit in 0..8 * whole.len() {
            let mut damaged = whole.to_vec();
            damaged[bit / 8] ^= 1 << (bit % 8);
            if let Ok(read) = ParquetFile::open(damaged.into(), Shape::Calls).and_then(|file| file.decode()) {
                assert_eq!(read.digest(), batch.digest(), "bit {bit}");
            }
        }
    }
}
