//! Copying a key with its ASCII letters in lower case.

/// Gives the copy, which is at the front of `buffer`.
#[inline(always)]
pub fn lowercase<'a>(key: &[u8], buffer: &'a mut [u8]) -> &'a [u8] {
    let copy = &mut buffer[..key.len()];
    match key.len() {
        16.. => in_pieces::<16>(key, copy),
        8.. => in_pieces::<8>(key, copy),
        4.. => in_pieces::<4>(key, copy),
        1.. => in_pieces::<1>(key, copy),
        0 => {}
    }
    copy
}

/// Each piece of `N` bytes is a few vector instructions. The last one overlaps the one before, which
/// spares a loop over single bytes.
#[inline(always)]
fn in_pieces<const N: usize>(key: &[u8], copy: &mut [u8]) {
    let lower = |piece: &[u8; N]| {
        let mut piece = *piece;
        piece.make_ascii_lowercase();
        piece
    };
    let pieces = key.as_chunks().0.iter();
    for (piece, to) in pieces.zip(copy.as_chunks_mut().0) {
        *to = lower(piece);
    }
    if let (Some(piece), Some(to)) = (key.last_chunk(), copy.last_chunk_mut()) {
        *to = lower(piece);
    }
}
