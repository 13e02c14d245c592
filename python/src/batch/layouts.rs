//! Arrow's two layouts of strings, as keys.
//!
//! Their buffers may be malformed, or belong to a NumPy array that another thread is changing. So each
//! key is checked as it is read. A pass of checks beforehand took an eighth of a lookup's time.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use arrow_buffer::ArrowNativeType;
use everbloom::Keys;

/// What a key that lies outside its buffer unwinds with, since `Keys::key` cannot return an error.
/// The library hashes all of a small piece before it adds any of it, and holds no lock meanwhile.
struct OutsideBuffers;

#[cold]
pub fn outside_buffers() -> ! {
    resume_unwind(Box::new(OutsideBuffers))
}

/// Runs `work`, and gives `None` if it came to a key that lies outside its buffer.
pub fn within_buffers<T>(work: impl FnOnce() -> T) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Err(panic) if !panic.is::<OutsideBuffers>() => resume_unwind(panic),
        outcome => outcome.ok(),
    }
}

/// One buffer, and the offsets in it of each key's start and of the last one's end.
pub struct Packed<'a, Offset> {
    pub bytes: &'a [u8],
    pub offsets: &'a [Offset],
}

impl<Offset: ArrowNativeType> Keys for Packed<'_, Offset> {
    fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    fn key(&self, index: usize) -> &[u8] {
        let range = self.offsets[index].as_usize()..self.offsets[index + 1].as_usize();
        self.bytes.get(range).unwrap_or_else(|| outside_buffers())
    }
}

/// A view is a key's length, and then a short key itself, or else a prefix, a buffer and an offset.
pub struct Views<'a> {
    pub views: &'a [[u8; 16]],
    pub buffers: &'a [arrow_buffer::Buffer],
}

impl Keys for Views<'_> {
    fn len(&self) -> usize {
        self.views.len()
    }

    #[inline(always)]
    fn key(&self, index: usize) -> &[u8] {
        const LONGEST_INLINE: usize = 12;
        let view = &self.views[index];
        let word = |index: usize| u32::from_le_bytes(view.as_chunks().0[index]) as usize;
        match word(0) {
            length @ ..=LONGEST_INLINE => &view[4..4 + length],
            length => {
                let (buffer, start) = (self.buffers.get(word(2)), word(3));
                let key = buffer.and_then(|buffer| buffer.get(start..start + length));
                key.unwrap_or_else(|| outside_buffers())
            }
        }
    }
}
