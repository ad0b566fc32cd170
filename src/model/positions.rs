//! Finds a byte that comes every few bytes, where a call of `memchr` for each would cost more than the search.

/// The position of each `wanted` in `bytes`, in order. It looks at eight bytes at a time.
#[inline]
pub fn positions(bytes: &[u8], wanted: u8) -> impl Iterator<Item = usize> {
    let (words, rest) = bytes.as_chunks::<8>();
    // Padded with a byte that cannot match.
    let mut last = [!wanted; 8];
    last[..rest.len()].copy_from_slice(rest);
    let mut next_word = 0;
    // One bit for each match in the current word that is not yet yielded.
    let mut found = 0u64;
    std::iter::from_fn(move || {
        while found == 0 {
            let word = match words.get(next_word) {
                Some(word) => word,
                None if next_word == words.len() => &last,
                None => return None,
            };
            found = matching_bytes(word, wanted);
            next_word += 1;
        }
        let at = 8 * (next_word - 1) + found.trailing_zeros() as usize / 8;
        // Clears the lowest bit, which is that of the byte at `at`.
        found &= found - 1;
        Some(at)
    })
}

/// A mask with the top bit set in each byte of `word` that equals `wanted`.
#[inline]
fn matching_bytes(word: &[u8; 8], wanted: u8) -> u64 {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    let differences = u64::from_le_bytes(*word) ^ u64::from_ne_bytes([wanted; 8]);
    // The sum carries into a byte's top bit if any of its low bits differ.
    !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_memchr() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..200 {
            let bytes: Vec<u8> = (0..length).map(|_| [0, 1, b'"', 0x80, 0xff][random.usize(..5)]).collect();
            for wanted in [0, b'"', 0xff] {
                assert!(positions(&bytes, wanted).eq(memchr::memchr_iter(wanted, &bytes)), "{bytes:?}");
            }
        }
    }
}
