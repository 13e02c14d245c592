//! Arrow columns, read in place through the PyCapsule interface.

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
use everbloom::{Hashing, Prehashed};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::layouts::{Packed, Views, outside_buffers};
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

/// Whether a [`piece`] of the chunk only points to its keys.
pub fn is_read_in_place(chunk: &dyn Array) -> bool {
    use DataType::{Binary, BinaryView, LargeBinary, LargeUtf8, Utf8, Utf8View};
    matches!(
        chunk.data_type(),
        Utf8 | Binary | LargeUtf8 | LargeBinary | Utf8View | BinaryView
    )
}

/// These rows of a chunk.
pub fn piece(chunk: &dyn Array, rows: Range<usize>, hashing: Hashing) -> Piece<'_> {
    match chunk.data_type() {
        DataType::Utf8 => Piece::Packed(packed(chunk.as_string::<i32>(), rows)),
        DataType::Binary => Piece::Packed(packed(chunk.as_binary::<i32>(), rows)),
        DataType::LargeUtf8 => Piece::LargePacked(packed(chunk.as_string::<i64>(), rows)),
        DataType::LargeBinary => Piece::LargePacked(packed(chunk.as_binary::<i64>(), rows)),
        DataType::Utf8View => Piece::Views(views(chunk.as_string_view(), rows)),
        DataType::BinaryView => Piece::Views(views(chunk.as_binary_view(), rows)),
        DataType::Dictionary(..) => {
            let (indexes, values) = downcast_dictionary_array!(
                chunk => {
                    let indexes = chunk.keys().values()[rows].iter();
                    (indexes.map(|index| index.as_usize()).collect::<Vec<_>>(), chunk.values())
                }
                _ => unreachable!("it is a dictionary"),
            );
            if indexes.iter().any(|&index| index >= values.len()) {
                outside_buffers();
            }
            gather(values, indexes.into_iter(), hashing)
        }
        _ => gather(chunk, rows, hashing),
    }
}

/// Any rows of an array that is not a dictionary.
fn gather(array: &dyn Array, rows: impl Iterator<Item = usize>, hashing: Hashing) -> Piece<'_> {
    downcast_integer_array!(
        array => {
            let (numbers, mut digits) = (array.values(), itoa::Buffer::new());
            let hash = |row: usize| Prehashed::with(digits.format(numbers[row]).as_bytes(), hashing);
            Piece::of_hashes(rows.map(hash).collect())
        }
        DataType::FixedSizeBinary(_) => {
            let array = array.as_fixed_size_binary();
            Piece::of_hashes(rows.map(|row| Prehashed::with(array.value(row), hashing)).collect())
        }
        _ => {
            let strings = piece(array, 0..array.len(), hashing);
            Piece::of_hashes(rows.map(|row| strings.hash(row, hashing)).collect())
        }
    )
}

fn packed<T: ByteArrayType>(
    array: &GenericByteArray<T>,
    rows: Range<usize>,
) -> Packed<'_, T::Offset> {
    Packed {
        bytes: array.value_data(),
        offsets: &array.value_offsets()[rows.start..=rows.end],
    }
}

fn views<T: ByteViewType>(array: &GenericByteViewArray<T>, rows: Range<usize>) -> Views<'_> {
    Views {
        views: &array.views().inner().as_chunks().0[rows],
        buffers: array.data_buffers(),
    }
}
