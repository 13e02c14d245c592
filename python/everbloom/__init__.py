"""A set that lives on disk: a Bloom filter that grows, and keeps the error rate that you ask for.

    with everbloom.Writer("seen.bloom", error_rate=1e-9) as seen:
        if seen.insert("apple"):
            print("new")
    assert "apple" in everbloom.Reader("seen.bloom")

A key is a `str` (as UTF-8), a bytes-like object, or an `int` (as decimal text). A batch is any
iterable of keys, a NumPy array, or a column of pandas, PyArrow or polars.
"""

# The extension calls into these two. Exit handlers run in reverse, so the one that closes writers
# is registered now, and a program's own can still write.
from . import _batches as _batches
from . import _writers as _writers
from ._native import *
from .errors import *
from .results import *
