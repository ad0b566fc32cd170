//! Finds the end of a JSON string with vector instructions. Strings are most of the bytes in a log.

/// Finds the first quote, backslash or control character.
pub trait Scan: Copy {
    /// The position of the first such byte at or after `from`, or the length of `text`.
    fn special(self, text: &[u8], from: usize) -> usize;
}

/// Eight bytes at a time in an ordinary register, on any processor.
#[derive(Clone, Copy)]
pub struct Portable;

impl Scan for Portable {
    #[inline(always)]
    fn special(self, text: &[u8], mut from: usize) -> usize {
        const ONES: u64 = u64::MAX / 255;
        while let Some(chunk) = text.get(from..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_le_bytes(*chunk);
            let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
            let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
            let hits = (equal(b'"') | equal(b'\\') | below(word, 0x20)) & (ONES << 7);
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
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi1")).then_some(Avx2(()))
    }
}

#[cfg(target_arch = "x86_64")]
impl Scan for Avx2 {
    #[inline(always)]
    fn special(self, text: &[u8], mut from: usize) -> usize {
        use std::arch::x86_64::*;
        while from + 32 <= text.len() {
            // SAFETY: `self` proves that the processor has AVX2, and the loop's condition that 32 bytes are there.
            let hits = unsafe {
                let bytes = _mm256_loadu_si256(text.as_ptr().add(from).cast());
                let quotes = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b'"' as i8));
                let backslashes = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(b'\\' as i8));
                let controls = _mm256_cmpeq_epi8(bytes, _mm256_min_epu8(bytes, _mm256_set1_epi8(0x1f)));
                _mm256_movemask_epi8(_mm256_or_si256(_mm256_or_si256(quotes, backslashes), controls))
            };
            if hits != 0 {
                return from + hits.trailing_zeros() as usize;
            }
            from += 32;
        }
        Portable.special(text, from)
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
                (0..random.usize(..120)).map(|_| if random.u8(..20) == 0 { random.u8(..) } else { b'#' }).collect();
            let from = random.usize(..=text.len());
            let wanted = (from..text.len()).find(|&at| matches!(text[at], b'"' | b'\\' | ..0x20)).unwrap_or(text.len());
            assert_eq!(Portable.special(&text, from), wanted);
            #[cfg(target_arch = "x86_64")]
            assert_eq!(Avx2::detect().map_or(wanted, |wide| wide.special(&text, from)), wanted);
        }
    }
}
