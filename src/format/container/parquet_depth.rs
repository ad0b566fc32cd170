//! How deeply a Parquet file's columns are nested. The `parquet` crate builds its schema by recursion, with no limit, so
//! this must be known first.

use parquet::file::reader::ChunkReader;

/// In Thrift's compact encoding: field 1, an integer, is the version. Field 2, a list, is the schema.
const VERSION: u8 = 0x15;
const SCHEMA: u8 = 0x19;
/// The field of a schema's element that says how many children it has.
const NUM_CHILDREN: u64 = 5;
/// Stands in place of a field's header.
const END_OF_STRUCT: u8 = 0;

// The types of a field, which are the low half of its header.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const TEXT: u8 = 8;
const STRUCT: u8 = 12;

/// The deepest nesting of the file's columns, from the schema in its footer. `None` if that cannot be read.
pub fn of(file: &impl ChunkReader) -> Option<usize> {
    // A file ends in its footer's length and four letters.
    let footer_end = file.len().checked_sub(8)?;
    let length = u32::from_le_bytes(*file.get_bytes(footer_end, 4).ok()?.first_chunk()?);
    let footer = file.get_bytes(footer_end.checked_sub(length.into())?, length as usize).ok()?;
    let mut thrift = Thrift(footer.strip_prefix(&[VERSION])?);
    let _version = thrift.number()?;
    if thrift.byte()? != SCHEMA {
        return None;
    }
    let elements = thrift.list_length()?;

    // For each group that is open, how many of its children are yet to come.
    let mut open: Vec<u64> = Vec::new();
    let mut deepest: usize = 0;
    for _ in 0..elements {
        while open.pop_if(|left| *left == 0).is_some() {}
        if let Some(left) = open.last_mut() {
            *left -= 1;
        }
        deepest = deepest.max(open.len());
        open.push(thrift.children_of_element()?);
    }
    Some(deepest)
}

struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// Reads an unsigned variable-length integer.
    fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    /// Reads a signed integer that should not be negative. Thrift's zigzag encoding writes such an `n` as `2 * n`.
    fn zigzag_number(&mut self) -> Option<u64> {
        Some(self.number()? / 2)
    }

    /// Reads a list's header, and gives its length. That is in the header's high four bits, or in a number after it if
    /// those are all ones.
    fn list_length(&mut self) -> Option<u64> {
        match self.byte()? >> 4 {
            0b1111 => self.number(),
            short => Some(short.into()),
        }
    }

    /// Reads one element of the schema, and gives how many children it has.
    fn children_of_element(&mut self) -> Option<u64> {
        // The id of the latest field in each open struct. The element itself is the outermost struct.
        let mut field_ids = vec![0];
        let mut children = 0;
        while let Some(field_id) = field_ids.last_mut() {
            let header = self.byte()?;
            if header == END_OF_STRUCT {
                field_ids.pop();
                continue;
            }
            // The high half is the step from the last field's id, or zero if the whole id follows.
            let step = u64::from(header >> 4);
            *field_id = if step == 0 { self.zigzag_number()? } else { *field_id + step };
            // A field with the same id in a nested struct means something else.
            let is_num_children = field_ids == [NUM_CHILDREN];
            match header & 0b1111 {
                TRUE | FALSE => {}
                BYTE => _ = self.byte()?,
                I32 if is_num_children => children = self.zigzag_number()?,
                I16 | I32 | I64 => _ = self.number()?,
                TEXT => {
                    let length = self.number()? as usize;
                    self.0.split_off(..length)?;
                }
                STRUCT => field_ids.push(0),
                _ => return None,
            }
        }
        Some(children)
    }
}
