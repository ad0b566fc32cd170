//! Finds the end of a JSON string with vector instructions. Strings are most of the bytes in a log.
//!
//! A *special* byte is a quote, a backslash or a control character.

pub trait Scan: Copy {
    /// The position of the first special byte at or after `from`, or the length of `text` if there is none.
    fn find_special(self, text: &[u8], from: usize) -> usize;
}

/// Eight bytes at a time in an ordinary register, on any processor.
#[derive(Clone, Copy)]
pub struct Portable;

const ONE_IN_EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const HIGH_BIT_OF_EACH_BYTE: u64 = 0x8080_8080_8080_8080;

/// Sets the high bit of each byte of `word` that is below `limit`, which is at most 128. Subtracting `limit` from such
/// a byte turns its high bit on, and `!word` leaves out the bytes where that bit was on before. The subtraction borrows
/// from the next byte, so only the lowest match is certain.
#[inline(always)]
fn bytes_below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONE_IN_EACH_BYTE * u64::from(limit)) & !word & HIGH_BIT_OF_EACH_BYTE
}

/// As [`bytes_below`], for the bytes that equal `byte`. The XOR turns those into zero.
#[inline(always)]
fn bytes_equal(word: u64, byte: u8) -> u64 {
    bytes_below(word ^ (ONE_IN_EACH_BYTE * u64::from(byte)), 1)
}

impl Scan for Portable {
    /// Tests eight bytes at a time for a special byte, and then the last few one by one.
    #[inline(never)]
    fn find_special(self, text: &[u8], mut from: usize) -> usize {
        while let Some(chunk) = text.get(from..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_le_bytes(*chunk);
            let hits = bytes_equal(word, b'"') | bytes_equal(word, b'\\') | bytes_below(word, 0x20);
            if hits != 0 {
                return from + hits.trailing_zeros() as usize / 8;
            }
            from += 8;
        }
        while text.get(from).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)) {
            from += 1;
        }
        from
    }
}

/// Exists only on a processor that has AVX2.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub struct Avx2(());

#[cfg(target_arch = "x86_64")]
impl Avx2 {
    pub fn detect() -> Option<Avx2> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2"))
            .then_some(Avx2(()))
    }
}

/// A bit for each byte at the start of a text, set where the byte is special.
///
/// Each string's end is needed before the next can be looked for, so parsing waits on every search. Marking a whole
/// record first has no such waits, and leaves one short lookup for each string.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub struct Marks<'a> {
    bit_per_byte: &'a [u8],
}

#[cfg(target_arch = "x86_64")]
impl Avx2 {
    /// Sets a bit in `bits` for each quote, backslash or control character of `text`, as far as there is room. Chunks
    /// before `from` are skipped, so the result must not be searched before there.
    #[inline(always)]
    pub fn mark<'a>(self, text: &[u8], from: usize, bits: &'a mut [u8]) -> Marks<'a> {
        use std::arch::x86_64::*;
        let chunks = text.as_chunks::<32>().0;
        let room = bits.as_chunks_mut::<4>().0;
        let marked = chunks.len().min(room.len());
        let first = marked.min(from / 32);
        for (chunk, bits) in chunks[first..marked].iter().zip(&mut room[first..marked]) {
            // SAFETY: `self` proves that the processor has AVX2, and `chunk` is 32 bytes.
            *bits = i32::to_le_bytes(unsafe {
                let bytes = _mm256_loadu_si256(chunk.as_ptr().cast());
                let quotes = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b'"' as i8));
                let backslashes = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b'\\' as i8));
                let controls = _mm256_cmpeq_epi8(bytes, _mm256_min_epu8(bytes, _mm256_set1_epi8(0x1f)));
                _mm256_movemask_epi8(_mm256_or_si256(_mm256_or_si256(quotes, backslashes), controls))
            });
        }
        Marks { bit_per_byte: &bits[..4 * marked] }
    }
}

#[cfg(target_arch = "x86_64")]
impl Scan for Marks<'_> {
    /// Looks for the next set bit, 64 bits at a time. The bit of `text[from]` is bit `from % 8` of byte `from / 8`.
    #[inline(always)]
    fn find_special(self, text: &[u8], mut from: usize) -> usize {
        while let Some(bits) = self.bit_per_byte.get(from / 8..from / 8 + 8).and_then(<[u8]>::first_chunk) {
            let ahead = u64::from_le_bytes(*bits) >> (from % 8);
            if ahead != 0 {
                return from + ahead.trailing_zeros() as usize;
            }
            // The shift drops up to seven bits, so only this many are sure to have been seen.
            from += 56;
        }
        // The rest of the text is past the marks.
        Portable.find_special(text, from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scanner_agrees_with_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: Vec<u8> =
                (0..random.usize(..240)).map(|_| if random.u8(..20) == 0 { random.u8(..) } else { b'#' }).collect();
            let from = random.usize(..=text.len());
            let wanted = (from..text.len()).find(|&at| matches!(text[at], b'"' | b'\\' | ..0x20)).unwrap_or(text.len());
            assert_eq!(Portable.find_special(&text, from), wanted);
            #[cfg(target_arch = "x86_64")]
            assert_eq!(
                Avx2::detect().map_or(wanted, |wide| wide
                    .mark(&text, from, &mut [0; 24][..random.usize(..24)])
                    .find_special(&text, from)),
                wanted
            );
        }
    }
}
