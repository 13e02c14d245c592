import array
import ctypes
import datetime
import decimal
import enum
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import everbloom


class Colour(enum.IntEnum):
    RED = 7


class Loud(str):
    def __str__(self):
        return "LOUD"


KEYS = [
    ("apple", b"apple"),
    ("", b""),
    ("naïve 🍎", "naïve 🍎".encode()),
    ("a\0b", b"a\0b"),
    ("x" * 5000, b"x" * 5000),
    (Loud("quiet"), b"quiet"),
    (b"\xff\0", b"\xff\0"),
    (bytearray(b"pear"), b"pear"),
    (memoryview(b"p-e-a-r")[::2], b"pear"),
    (array.array("B", b"pear"), b"pear"),
    (ctypes.create_string_buffer(b"pear", 4), b"pear"),
    (pa.py_buffer(b"pear"), b"pear"),
    (0, b"0"),
    (-42, b"-42"),
    (-(2**63), b"-9223372036854775808"),
    (2**63, b"9223372036854775808"),
    (10**40, b"1" + b"0" * 40),
    (Colour.RED, b"7"),
    (np.int8(-3), b"-3"),
    (np.uint64(2**64 - 1), b"18446744073709551615"),
    (np.str_("plum"), b"plum"),
    (np.bytes_(b"plum"), b"plum"),
]

NOT_KEYS = [
    None,
    True,
    False,
    1.0,
    float("nan"),
    ("a",),
    ["a"],
    decimal.Decimal(1),
    uuid.UUID(int=1),
    datetime.date(2020, 1, 1),
    array.array("i", [1]),
    memoryview(b"pear").cast("i"),
    np.True_,
    np.float32(1),
    np.float64(1),
    np.datetime64("2020-01-01"),
    np.timedelta64(1, "s"),
    np.array([1, 2], dtype=np.uint8),
    np.ma.masked,
    pd.NA,
    pd.NaT,
    pa.scalar(None, pa.int64()),
    pa.scalar(None, pa.string()),
    pa.scalar(True),
]


def name(value):
    return type(value).__name__


@pytest.mark.parametrize(("key", "meaning"), KEYS, ids=name)
def test_a_key_means_its_bytes_in_every_call(seen, key, meaning):
    assert key not in seen
    assert seen.insert(meaning)
    assert key in seen
    assert not seen.insert(key)
    assert seen.contains_batch([key, "other"]) == [True, False]
    assert seen.contains_batch(iter([key, "other"])) == [True, False]


@pytest.mark.parametrize("value", NOT_KEYS, ids=name)
def test_anything_else_is_an_error_that_names_the_position(seen, value):
    for call in seen.insert, seen.add, seen.append, seen.contains, seen.__contains__:
        with pytest.raises(everbloom.WrongTypeError, match="the key is .*must be a str"):
            call(value)
    for call in seen.insert_batch, seen.contains_batch, seen.preview:
        with pytest.raises(everbloom.WrongTypeError, match="the key at position 2 is"):
            call(["a", 1, value])
    assert len(seen) == 0


@pytest.mark.parametrize("kind", [list, iter, np.array])
def test_a_surrogate_is_an_error(seen, kind):
    with pytest.raises(everbloom.InvalidArgumentError, match="the key has a surrogate"):
        seen.insert("\udc80")
    with pytest.raises(everbloom.InvalidArgumentError, match="position 1 has a surrogate"):
        seen.contains_batch(kind(["a", "\udc80"]))


@pytest.mark.parametrize(
    "key", ["abc", Loud("abc"), b"abc", bytearray(b"abc"), memoryview(b"abc"), np.bytes_(b"abc")]
)
def test_one_key_is_not_taken_for_a_batch(seen, key):
    for call in seen.insert_batch, seen.update, seen.append_batch, seen.contains_batch:
        with pytest.raises(TypeError, match="is one key, not a batch"):
            call(key)
    assert len(seen) == 0
