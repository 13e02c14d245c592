//! NumPy's arrays of integers and of fixed-width strings, read through the buffer protocol.

use std::ops::Range;

use everbloom::{Hashing, Prehashed};
use pyo3::buffer::{ElementType, PyUntypedBuffer};
use pyo3::prelude::*;

use super::piece::{Flaw, PIECE_KEYS, Piece};

#[derive(Clone, Copy)]
enum Kind {
    Signed,
    Unsigned,
    /// Padded with zeros, which NumPy does not count as part of the value.
    Bytes,
    /// Likewise, with four bytes to a character.
    Text,
}

pub struct Array {
    buffer: PyUntypedBuffer,
    kind: Kind,
}

impl Array {
    /// `None` if the object is not such an array, in this machine's byte order.
    pub fn new(object: &Bound<'_, PyAny>) -> Option<Self> {
        let buffer = PyUntypedBuffer::get(object).ok()?;
        if buffer.dimensions() != 1 || buffer.suboffsets().is_some() {
            return None;
        }
        let format = buffer.format();
        let is_width = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
        let kind = match (format.to_bytes(), ElementType::from_format(format)) {
            ([b'>' | b'!', ..] | [.., b'c'], _) => return None,
            ([width @ .., b's'], _) if is_width(width) => Kind::Bytes,
            ([width @ .., b'w'], _) if is_width(width) => Kind::Text,
            (_, ElementType::SignedInteger { .. }) => Kind::Signed,
            (_, ElementType::UnsignedInteger { .. }) => Kind::Unsigned,
            _ => return None,
        };
        Some(Self { buffer, kind })
    }

    pub fn len(&self) -> usize {
        self.buffer.shape()[0]
    }

    /// Fails if any row is not a key.
    pub fn check(&self, py: Python<'_>) -> PyResult<()> {
        if let Kind::Text = self.kind {
            for first in (0..self.len()).step_by(PIECE_KEYS) {
                let rows = first..self.len().min(first + PIECE_KEYS);
                self.read(rows, |_| ())
                    .map_err(|flaw| flaw.raise(py, first))?;
                py.check_signals()?;
            }
        }
        Ok(())
    }

    pub fn piece(&self, rows: Range<usize>, hashing: Hashing) -> Result<Piece<'static>, Flaw> {
        let mut hashes = Vec::with_capacity(rows.len());
        self.read(rows, |key| hashes.push(Prehashed::with(key, hashing)))?;
        Ok(Piece::of_hashes(hashes))
    }

    #[allow(unsafe_code)]
    fn read(&self, rows: Range<usize>, mut take: impl FnMut(&[u8])) -> Result<(), Flaw> {
        assert!(rows.end <= self.len());
        let (start, width) = (self.buffer.buf_ptr().cast::<u8>(), self.buffer.item_size());
        let stride = self.buffer.strides()[0];
        let (mut digits, mut text) = (itoa::Buffer::new(), String::new());
        for row in rows {
            // SAFETY: the exporter keeps each row's bytes in place until the buffer is released. Any
            // bytes are a valid item, and none of them is used as a length or an address.
            let item =
                unsafe { std::slice::from_raw_parts(start.offset(row as isize * stride), width) };
            match self.kind {
                Kind::Unsigned => take(digits.format(widened(item)).as_bytes()),
                Kind::Signed => {
                    let unused = 64 - 8 * width;
                    take(
                        digits
                            .format((widened(item) << unused) as i64 >> unused)
                            .as_bytes(),
                    )
                }
                Kind::Bytes => take(without_padding(item, 0)),
                Kind::Text => {
                    text.clear();
                    for &code in without_padding(item.as_chunks().0, [0; 4]) {
                        let character = char::from_u32(u32::from_le_bytes(code));
                        text.push(character.ok_or(Flaw::Surrogate { row })?);
                    }
                    take(text.as_bytes())
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn widened(item: &[u8]) -> u64 {
    match item.try_into() {
        Ok(bytes) => u64::from_le_bytes(bytes),
        Err(_) => (item.iter().rev()).fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

fn without_padding<T: PartialEq>(units: &[T], zero: T) -> &[T] {
    let last = units.iter().rposition(|unit| *unit != zero);
    &units[..last.map_or(0, |last| last + 1)]
}
