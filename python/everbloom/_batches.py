"""Chooses how the extension reads each kind of batch, and makes a column's mask."""

from .errors import WrongTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Buffer


def prepare(keys: object) -> tuple[object, bool, bool]:
    """Gives what to read, whether that can be read twice, and whether `keys` is a column."""
    # Importing this at the top would slow `import everbloom` down.
    from collections import abc

    if any(hasattr(type(keys), name) for name in _COLUMN_METHODS):
        return _export(keys), isinstance(keys, abc.Sized), True
    if not isinstance(keys, abc.Iterable) and not hasattr(keys, "__getitem__"):
        raise WrongTypeError(f"a batch must be an iterable or a column, not {type(keys).__name__}")
    return keys, isinstance(keys, abc.Sequence | abc.Set | abc.Mapping), False


_COLUMN_METHODS = ("__array__", "__arrow_c_array__", "__arrow_c_stream__")


def _export(column: object) -> object:
    """Gives Arrow's capsules, a NumPy array, or else something to iterate over."""
    if len(getattr(column, "shape", [0])) != 1:
        raise WrongTypeError("a batch must be one column, not a table or a single value")
    dtype = getattr(column, "dtype", None)
    if type(dtype).__module__.startswith("polars") and str(dtype) in ("Object", "Null"):
        # polars exports objects as their addresses, and nulls in a form that is not valid Arrow.
        return column
    if type(dtype).__module__.startswith("numpy") and hasattr(column, "__array__"):
        if hasattr(column, "recordmask") and hasattr(column, "__iter__"):
            # A masked array's buffer has values in the places that are missing.
            return list(column)
        # pandas would copy these to give Arrow's layout, and refuse a mix of types.
        return column.__array__()
    try:
        if hasattr(column, "__arrow_c_array__"):
            return column.__arrow_c_array__()
        if hasattr(column, "__arrow_c_stream__"):
            return column.__arrow_c_stream__()
    except ImportError:
        pass  # pandas needs PyArrow for it.
    return column


def mask(answers: "Buffer") -> object:
    """Turns bytes that are 0 or 1 into a NumPy array or, without NumPy, a list."""
    flags = memoryview(answers)
    try:
        import numpy
    except ImportError:
        return list(map(bool, flags))
    return numpy.frombuffer(flags, dtype=bool)
