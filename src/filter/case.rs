//! Copying a key with its ASCII letters in lower case.

/// Gives the copy, which is at the front of `buffer`.
#[inline(always)]
pub fn lowercase<'a>(key: &[u8], buffer: &'a mut [u8]) -> &'a [u8] {
    let copy = &mut buffer[..key.len()];
    match key.len() {
        16.. => in_pieces(key, copy, |mut piece: [u8; 16]| {
            piece.make_ascii_lowercase();
            piece
        }),
        8.. => in_pieces(key, copy, |piece| {
            lowercase_word(u64::from_le_bytes(piece)).to_le_bytes()
        }),
        4.. => in_pieces(key, copy, |piece| {
            (lowercase_word(u32::from_le_bytes(piece).into()) as u32).to_le_bytes()
        }),
        _ => in_pieces(key, copy, |[byte]: [u8; 1]| [byte.to_ascii_lowercase()]),
    }
    copy
}

/// The last piece overlaps the one before, which spares a loop over single bytes.
#[inline(always)]
fn in_pieces<const N: usize>(key: &[u8], copy: &mut [u8], lower: impl Fn([u8; N]) -> [u8; N]) {
    let pieces = key.as_chunks().0.iter();
    for (piece, to) in pieces.zip(copy.as_chunks_mut().0) {
        *to = lower(*piece);
    }
    if let (Some(piece), Some(to)) = (key.last_chunk(), copy.last_chunk_mut()) {
        *to = lower(*piece);
    }
}

/// The compiler uses vector instructions for 16 bytes, but would take fewer one at a time.
#[inline(always)]
fn lowercase_word(word: u64) -> u64 {
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // Each sum has its byte's top bit set if the byte's other bits have reached the limit.
    let reaches = |limit: u8| (word & each(0x7f)) + each(0x80 - limit);
    let is_upper = reaches(b'A') & !reaches(b'Z' + 1) & !word & each(0x80);
    word | is_upper >> 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_in_every_place_of_a_short_key_is_as_the_standard_library_has_it() {
        for length in 0..=34 {
            for (at, byte) in (0..length).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
                for others in [0, b'Z', 0xff] {
                    let mut key = vec![others; length];
                    key[at] = byte;
                    assert_eq!(lowercase(&key, &mut [0; 64]), key.to_ascii_lowercase());
                }
            }
        }
    }
}
