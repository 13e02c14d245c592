//! Arrow columns, read in place through the PyCapsule interface.
//!
//! Their buffers may belong to a NumPy array that another thread is changing. So every offset and
//! index is checked as it is used.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::types::{ByteArrayType, ByteViewType};
use arrow_array::{
    Array, ArrayReader, ArrayRef, GenericByteArray, GenericByteViewArray,
    downcast_dictionary_array, downcast_integer_array, make_array,
};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{ArrowError, DataType, Field};
use everbloom::Prehashed;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::piece::Piece;
use crate::errors::{invalid, wrong_type};
use crate::key::not_a_key;

pub struct Column {
    field: Field,
    chunks: Box<dyn Iterator<Item = Result<ArrayRef, ArrowError>>>,
}

#[allow(unsafe_code)]
impl Column {
    /// Takes over what `__arrow_c_stream__` returned.
    pub fn from_stream(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds an `ArrowArrayStream`, which its consumer may move out.
        let reader = unsafe { ArrayStreamReader::from_raw(stream.cast().as_ptr()) };
        let reader = reader.map_err(|error| unreadable(capsule.py(), error))?;
        Self::new(capsule.py(), (**reader.field()).clone(), Box::new(reader))
    }

    /// Takes over what `__arrow_c_array__` returned.
    pub fn from_array(
        schema: &Bound<'_, PyCapsule>,
        array: &Bound<'_, PyCapsule>,
    ) -> PyResult<Self> {
        let py = schema.py();
        let schema = schema.pointer_checked(Some(c"arrow_schema"))?;
        let array = array.pointer_checked(Some(c"arrow_array"))?;
        // SAFETY: capsules of these names hold these structures, which their consumer may move out.
        let (schema, array) = unsafe {
            (
                FFI_ArrowSchema::from_raw(schema.cast().as_ptr()),
                FFI_ArrowArray::from_raw(array.cast().as_ptr()),
            )
        };
        if schema.release().is_none() || array.is_released() {
            return Err(invalid(py, "the Arrow column's capsules were already used"));
        }
        let field = Field::try_from(&schema).map_err(|error| unreadable(py, error))?;
        // SAFETY: the producer made the two to go together.
        let chunk = unsafe { from_ffi(array, &schema) }.map(make_array);
        Self::new(py, field, Box::new(std::iter::once(chunk)))
    }
}

impl Column {
    fn new(
        py: Python<'_>,
        field: Field,
        chunks: Box<dyn Iterator<Item = Result<ArrayRef, ArrowError>>>,
    ) -> PyResult<Self> {
        if let DataType::Struct(_) = field.data_type() {
            return Err(wrong_type(py, "a batch must be one column, not a table"));
        }
        Ok(Self { field, chunks })
    }

    /// The next chunk, if there is one. It starts at `position` in the batch.
    ///
    /// If it has a row that is not a key, it is cut short there, and comes with the error.
    pub fn next(
        &mut self,
        py: Python<'_>,
        position: usize,
    ) -> PyResult<Option<(ArrayRef, Option<PyErr>)>> {
        let Some(chunk) = self
            .chunks
            .find(|chunk| !chunk.as_ref().is_ok_and(Array::is_empty))
        else {
            return Ok(None);
        };
        let chunk = chunk.map_err(|error| unreadable(py, error))?;
        // An extension gives its storage another meaning, such as a UUID's or a pointer's.
        let kind = match self.field.extension_type_name() {
            Some(extension) => Some(extension.to_owned()),
            None => (!holds_keys(chunk.data_type())).then(|| chunk.data_type().to_string()),
        };
        if let Some(kind) = kind {
            return Err(not_a_key(
                py,
                Some(position),
                &format!("of Arrow's type {kind}"),
            ));
        }
        let nulls = chunk.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Some(
            match nulls.and_then(|nulls| nulls.iter().position(|is_valid| !is_valid)) {
                Some(row) => (
                    chunk.slice(0, row),
                    Some(not_a_key(py, Some(position + row), "null")),
                ),
                None => (chunk, None),
            },
        ))
    }

    /// Fails if any row is not a key. The chunks are kept for `next`.
    pub fn check(&mut self, py: Python<'_>) -> PyResult<()> {
        let (mut chunks, mut position) = (Vec::new(), 0);
        while let Some((chunk, failure)) = self.next(py, position)? {
            failure.map_or(Ok(()), Err)?;
            position += chunk.len();
            chunks.push(Ok(chunk));
        }
        self.chunks = Box::new(chunks.into_iter());
        Ok(())
    }
}

fn unreadable(py: Python<'_>, error: ArrowError) -> PyErr {
    invalid(py, format!("cannot read the Arrow column: {error}"))
}

fn holds_keys(kind: &DataType) -> bool {
    match kind {
        DataType::Dictionary(_, values) => {
            !matches!(**values, DataType::Dictionary(..)) && holds_keys(values)
        }
        // Its rows are refused as nulls.
        DataType::Null => true,
        _ => kind.is_string() || kind.is_binary() || kind.is_integer(),
    }
}

/// These rows of a chunk, or `None` if one of them points outside its buffer.
pub fn piece(chunk: &dyn Array, rows: Range<usize>, seed: u64) -> Option<Piece<'_>> {
    downcast_dictionary_array!(
        chunk => {
            let indexes = chunk.keys().values()[rows].iter();
            let indexes: Vec<_> = indexes.map(|index| index.as_usize()).collect();
            let is_in_range = indexes.iter().all(|&index| index < chunk.values().len());
            is_in_range.then(|| gather(chunk.values(), indexes.into_iter(), seed))?
        }
        _ => gather(chunk, rows, seed),
    )
}

fn gather(array: &dyn Array, rows: impl Iterator<Item = usize>, seed: u64) -> Option<Piece<'_>> {
    match array.data_type() {
        DataType::Utf8 => by_offsets(array.as_string::<i32>(), rows),
        DataType::LargeUtf8 => by_offsets(array.as_string::<i64>(), rows),
        DataType::Binary => by_offsets(array.as_binary::<i32>(), rows),
        DataType::LargeBinary => by_offsets(array.as_binary::<i64>(), rows),
        DataType::Utf8View => by_views(array.as_string_view(), rows),
        DataType::BinaryView => by_views(array.as_binary_view(), rows),
        DataType::FixedSizeBinary(_) => {
            let array = array.as_fixed_size_binary();
            slices(rows, |row| Some(array.value(row)))
        }
        _ => downcast_integer_array!(
            array => {
                let (numbers, mut digits) = (array.values(), itoa::Buffer::new());
                let hash = |row: usize| Prehashed::new(digits.format(numbers[row]).as_bytes(), seed);
                Some(Piece::Hashes(rows.map(hash).collect()))
            }
            other => unreachable!("{other} was refused with its chunk"),
        ),
    }
}

#[inline(always)]
fn slices<'a>(
    rows: impl Iterator<Item = usize>,
    key: impl Fn(usize) -> Option<&'a [u8]>,
) -> Option<Piece<'a>> {
    // Without an early exit, the vector's length is known and the loop is tighter.
    let mut is_sound = true;
    let keys = rows.map(|row| {
        key(row).unwrap_or_else(|| {
            is_sound = false;
            &[]
        })
    });
    let keys = keys.collect();
    is_sound.then_some(Piece::Slices(keys))
}

fn by_offsets<T: ByteArrayType>(
    array: &GenericByteArray<T>,
    rows: impl Iterator<Item = usize>,
) -> Option<Piece<'_>> {
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    slices(rows, |row| {
        bytes.get(offsets[row].as_usize()..offsets[row + 1].as_usize())
    })
}

fn by_views<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    rows: impl Iterator<Item = usize>,
) -> Option<Piece<'_>> {
    const LONGEST_INLINE: usize = 12;
    let (views, _) = array.views().inner().as_chunks::<16>();
    let buffers: Vec<&[u8]> = array
        .data_buffers()
        .iter()
        .map(|buffer| buffer.as_slice())
        .collect();
    slices(rows, |row| {
        let view = &views[row];
        let word = |index: usize| u32::from_le_bytes(view.as_chunks().0[index]) as usize;
        match word(0) {
            length @ ..=LONGEST_INLINE => Some(&view[4..4 + length]),
            length => {
                let start = word(3);
                buffers.get(word(2))?.get(start..start + length)
            }
        }
    })
}
