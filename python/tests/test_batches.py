import array
import collections
import itertools
import os
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import everbloom

# More than two of the pieces that a batch is cut into.
LONG = 40_000


def chunked(values, kind):
    cuts = [0, 0, len(values) // 7, len(values) // 7, len(values) // 2, len(values)]
    return pa.chunked_array([pa.array(values[a:b], kind) for a, b in itertools.pairwise(cuts)])


def padded(values):
    """Its ends are nulls, which a slice leaves out."""
    return [None] * 3 + values + [None] * 2


def arrow_forms(kind):
    return {
        f"arrow {kind}": lambda values: pa.array(values, kind),
        f"arrow {kind} sliced": lambda values: pa.array(padded(values), kind)[3:-2],
        f"arrow {kind} chunked": lambda values: chunked(values, kind),
    }


def objects(values):
    return np.array(values, dtype=object)


ANY_FORMS = {
    "list": list,
    "tuple": tuple,
    "deque": collections.deque,
    "generator": lambda values: (value for value in values),
    "numpy objects": objects,
    "pandas objects": lambda values: pd.Series(objects(values), dtype=object),
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas category": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "polars sliced": lambda values: pl.Series(padded(values))[3:-2],
    "polars chunked": lambda values: pl.concat(
        [pl.Series(values)[:1], pl.Series(values)[1:]], rechunk=False
    ),
    "arrow dictionary": lambda values: pa.array(padded(values)).dictionary_encode()[3:-2],
    "arrow dictionary chunked": lambda values: (
        chunked(values, pa.array(values).type).dictionary_encode().unify_dictionaries()
    ),
}
NUMPY_FORMS = {
    "numpy": np.array,
    "numpy backwards": lambda values: np.array(values[::-1])[::-1],
    "numpy strided": lambda values: np.array(values).repeat(3)[::3],
    "numpy big-endian": lambda values: (it := np.array(values)).astype(it.dtype.newbyteorder(">")),
    "numpy unaligned": lambda values: np.rec.fromarrays([np.zeros(len(values), "i1"), values]).f1,
    "numpy masked": np.ma.array,
}
FORMS = {
    str: {
        **ANY_FORMS,
        **NUMPY_FORMS,
        **arrow_forms(pa.string()),
        **arrow_forms(pa.large_string()),
        **arrow_forms(pa.string_view()),
        "numpy variable": lambda values: np.array(values, dtype=np.dtypes.StringDType()),
        "pandas python": lambda values: pd.Series(values, dtype="string[python]"),
        "polars categorical": lambda values: pl.Series(values, dtype=pl.Categorical),
        "polars enum": lambda values: pl.Series(values, dtype=pl.Enum(sorted(set(values)))),
    },
    bytes: {
        **ANY_FORMS,
        **NUMPY_FORMS,
        **arrow_forms(pa.binary()),
        **arrow_forms(pa.large_binary()),
        **arrow_forms(pa.binary_view()),
    },
    int: {
        **ANY_FORMS,
        **NUMPY_FORMS,
        **arrow_forms(pa.int64()),
        "array": lambda values: array.array("q", values),
        "pandas nullable": lambda values: pd.Series(values, dtype="Int64"),
    },
}


def random_keys(kind, count):
    """With repeats, and on both sides of the 12 bytes that an Arrow view holds itself."""
    generator = random.Random(count)
    numbers = [generator.randrange(-count // 2, count // 2 + 1) for _ in range(count)]
    if kind is int:
        return [number * 7 ** (number % 15) for number in numbers]
    starts = ["", "é", "\0🍎"]
    texts = [starts[n % 3] + str(n) + "-" * (n % 17) if n else "" for n in numbers]
    return texts if kind is str else [text.encode() for text in texts]


def as_bytes(key):
    return key if isinstance(key, bytes) else str(key).encode()


def firsts(keys, known):
    known = set(known)
    return [key not in known and not known.add(key) for key in keys]


@pytest.mark.parametrize(("kind", "form"), [(kind, form) for kind in FORMS for form in FORMS[kind]])
def test_every_form_of_batch_agrees_with_a_set(seen, kind, form):
    make, known = FORMS[kind][form], set()
    for count in 2, 50, LONG:
        keys = random_keys(kind, count)
        for key in keys[::9]:
            seen.add(as_bytes(key))
            known.add(key)
        assert list(seen.contains_batch(make(keys))) == [key in known for key in keys]
        assert list(seen.preview(make(keys))) == firsts(keys, known)
        assert list(seen.insert_batch(make(keys))) == firsts(keys, known)
        known.update(keys)
        assert len(seen) == len(known)
        assert all(as_bytes(key) in seen for key in keys)


@pytest.mark.parametrize(
    "kind", [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)
def test_integers_of_every_width_are_decimal_text(seen, kind):
    numbers = [int(np.iinfo(kind).min), 1, int(np.iinfo(kind).max)]
    seen.update(map(str, numbers))
    column = np.array([*numbers, 2], kind)
    indexed = pa.DictionaryArray.from_arrays(np.arange(4, dtype=kind), column)
    for batch in column, pa.array(column), indexed, pl.Series(column), pd.Series(column):
        assert list(seen.contains_batch(batch)) == [True, True, True, False]


def test_fixed_size_binary_keeps_its_zeros(seen):
    seen.add(b"a\0")
    column = pa.array([b"xx", b"a\0", b"\0a"], pa.binary(2))[1:]
    assert list(seen.contains_batch(column)) == [True, False]


def test_a_pandas_column_may_mix_types(seen):
    assert list(seen.insert_batch(pd.Series([1, "1", b"1", "2"]))) == [True, False, False, True]


@pytest.mark.parametrize("make", [list, iter, np.array, pa.array, pl.Series, pd.Series])
def test_an_empty_batch_has_no_answers(seen, make):
    for call in seen.insert_batch, seen.contains_batch, seen.preview:
        assert len(call(make([]))) == 0


@pytest.mark.parametrize(("make", "mask"), [(list, list), (iter, list), (pa.array, np.ndarray)])
def test_a_mask_filters_every_library(seen, make, mask):
    keys = ["a", "a", "b"]
    new = seen.insert_batch(make(keys))
    assert type(new) is mask
    assert np.array(keys)[new].tolist() == ["a", "b"]
    assert pa.table({"id": keys}).filter(new)["id"].to_pylist() == ["a", "b"]
    assert pl.DataFrame({"id": keys}).filter(new)["id"].to_list() == ["a", "b"]
    assert pd.DataFrame({"id": keys})[new]["id"].tolist() == ["a", "b"]


def test_columns_need_no_other_library(run_python):
    program = """
        import sys
        library, *missing = sys.argv[1:]
        sys.modules.update(dict.fromkeys(missing))
        import everbloom
        seen = everbloom.Writer(library + ".bloom", error_rate=1e-9)
        print(repr(seen.insert_batch(__import__(library).Series(["a", "a"]))))
    """
    assert run_python(program, "polars", "numpy", "pyarrow") == "[True, False]\n"
    assert run_python(program, "pandas", "pyarrow") == "array([ True, False])\n"


WITH_A_GAP = {
    "list": list,
    "tuple": tuple,
    "dict": dict.fromkeys,
    "numpy objects": objects,
    "numpy masked": lambda values: np.ma.masked_equal([v or -1 for v in values], -1),
    "pandas nullable": lambda values: pd.Series(values, dtype="Int64"),
    "pandas text": lambda values: pd.Series(values, dtype="Int64").astype("string"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunked": lambda values: chunked(values, pa.int64()),
    "arrow null index": lambda values: pa.array(values).dictionary_encode(),
    "arrow null value": lambda values: pa.array(values).dictionary_encode("encode"),
}


@pytest.mark.parametrize("make", WITH_A_GAP.values(), ids=WITH_A_GAP)
def test_a_null_makes_insert_batch_change_nothing(seen, make):
    batch = make([*range(1, LONG + 1), None, LONG + 1])
    with pytest.raises(everbloom.WrongTypeError, match=f"position {LONG} is") as caught:
        seen.insert_batch(batch)
    assert (caught.value.applied, len(caught.value.answers), len(seen)) == (0, 0, 0)

    with pytest.raises(everbloom.WrongTypeError, match=f"position {LONG} is") as caught:
        seen.update(batch)
    assert caught.value.applied == len(seen) == LONG


@pytest.mark.parametrize(
    "column",
    [
        np.array([1.0]),
        np.array([True]),
        np.array(["2020-01-01"], "datetime64[D]"),
        np.array([1], "timedelta64[ns]"),
        np.zeros(1, "V4"),
        np.ma.array(np.array([1], "datetime64[ns]")),
        pd.Series([1.0]),
        pd.Series([1, None]),
        pd.Series(pd.period_range("2020-01-01", periods=1)),
        pd.Series(pd.to_datetime(["2020-01-01"])),
        pa.array([1.0]),
        pa.array([True]),
        pa.array([None]),
        pa.array([[1]]),
        pa.array([1], pa.timestamp("s")),
        pa.array([1.0]).dictionary_encode(),
        pa.array([b"x" * 16], pa.uuid()),
        pl.Series([1.0]),
        pl.Series([None]),
        pl.Series([object()], dtype=pl.Object),
    ],
)
def test_a_column_of_another_type_is_an_error(seen, column):
    with pytest.raises(everbloom.WrongTypeError, match="position 0 is"):
        seen.update(column)
    assert len(seen) == 0


@pytest.mark.parametrize(
    "batch",
    [
        pa.table({"id": [1]}),
        pa.record_batch({"id": [1]}),
        pl.DataFrame({"id": [1]}),
        pd.DataFrame({"id": [1]}),
        np.ones((2, 2), int),
        np.int64(5),
        5,
        None,
    ],
)
def test_a_table_or_a_single_value_is_not_a_batch(seen, batch):
    with pytest.raises(everbloom.WrongTypeError, match="a batch must be"):
        seen.update(batch)


def test_an_iterators_failure_keeps_the_answers_so_far(seen):
    def keys():
        yield from ["a", "a", "b"]
        raise ConnectionError

    with pytest.raises(ConnectionError) as caught:
        seen.insert_batch(keys())
    assert (caught.value.applied, caught.value.answers) == (3, [True, False, True])
    assert "b" in seen


@pytest.mark.parametrize("make", [list, iter, np.array, pa.array])
def test_a_full_store_keeps_the_answers_so_far(path, make):
    with everbloom.Writer(path, error_rate=1e-12, capacity=LONG, no_growth=True) as seen:
        with pytest.raises(everbloom.FullError) as caught:
            seen.insert_batch(make([0, *range(LONG + 5)]))
        assert caught.value.applied == LONG + 1
        assert list(caught.value.answers) == [True, False] + [True] * (LONG - 1)
        assert seen.contains_batch([LONG - 1, LONG]) == [True, False]


def test_an_iterator_may_reuse_its_buffer(seen):
    def keys():
        buffer = bytearray(1)
        for buffer[0] in b"abc":
            yield buffer

    assert seen.insert_batch(keys()) == [True] * 3
    assert seen.contains_batch(["a", "b", "c"]) == [True] * 3


def test_an_iterator_may_use_and_close_the_handle(seen):
    def keys():
        yield from (number for number in range(LONG) if number not in seen)
        seen.close()
        yield "late"

    with pytest.raises(everbloom.ClosedError) as caught:
        seen.update(keys())
    assert len(everbloom.Reader(seen.path)) == caught.value.applied > 0


def test_a_key_may_empty_its_list(seen):
    class Saboteur:
        def __index__(self):
            keys.clear()
            return 1

    keys = [str(0), Saboteur(), str(2)]
    assert seen.contains_batch(keys) == [False, False]


def test_a_malformed_arrow_column_is_an_error(seen):
    offsets, indexes = np.array([0, 1, 2], np.int32), np.array([0, 1], np.int8)
    strings = pa.StringArray.from_buffers(2, pa.py_buffer(offsets), pa.py_buffer(b"ab"))
    indexed = pa.DictionaryArray.from_arrays(indexes, ["a", "b"])
    views = np.array([20, 0, 0, 0], np.uint32)
    buffers = [None, pa.py_buffer(views), pa.py_buffer(b"x" * 20)]
    viewed = pa.Array.from_buffers(pa.binary_view(), 1, buffers)
    offsets[1], indexes[1], views[3] = 2**30, -1, 1
    for column in strings, indexed, viewed:
        with pytest.raises(everbloom.InvalidArgumentError, match="outside its buffers"):
            seen.update(column)
    assert len(seen) == 0


def test_a_tiny_column_adds_no_key_that_it_does_not_report(seen):
    offsets = np.array([0, 1, 2, 3], "i4")
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"abc")]
    column = pa.Array.from_buffers(pa.binary(), 3, buffers)
    offsets[2] = 2**30
    with pytest.raises(everbloom.InvalidArgumentError, match="outside its buffers"):
        seen.insert_batch(column)
    assert len(seen) == 0


def evict(store):
    for path in store.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@pytest.mark.parametrize("error_rate", [0.05, 1e-9])
def test_a_large_column_meets_a_store_on_the_disk_as_a_list_would(tmp_path, error_rate):
    """Such a column goes to the library whole, which takes it in address order."""
    numbers = np.random.default_rng(1).integers(400_000, size=(2, 150_000))
    texts = numbers.astype(str).tolist()

    def answers(name, added, asked):
        store = tmp_path / name
        with everbloom.Writer(store, error_rate=error_rate, capacity=4_000_000, seed=1) as writer:
            new = list(writer.insert_batch(added))
        evict(store)
        with everbloom.Reader(store) as reader:
            return new, list(reader.contains_batch(asked)), len(reader)

    expected = answers("list", *texts)
    assert answers("arrow", *map(pa.array, texts)) == expected
    assert answers("polars", *map(pl.Series, texts)) == expected
    assert answers("numpy", *numbers) == expected


def test_a_large_malformed_column_says_exactly_how_far_it_got(path):
    offsets = np.arange(200_001, dtype=np.int32) * 4
    keys = np.arange(200_000, dtype=np.uint32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(keys)]
    column = pa.Array.from_buffers(pa.binary(), len(keys), buffers)
    offsets[190_000] = 2**30
    with everbloom.Writer(path, error_rate=1e-12, capacity=1_000_000) as writer:
        with pytest.raises(everbloom.InvalidArgumentError, match="outside its buffers") as raised:
            writer.update(column)
        assert len(writer) == raised.value.applied


def test_used_capsules_are_an_error(seen):
    for column, method in (pa.array([1]), "array"), (pl.Series([1]), "stream"):
        name = f"__arrow_c_{method}__"
        capsules = getattr(column, name)()
        stale = type("Stale", (), {name: lambda _, capsules=capsules: capsules})()
        assert len(seen.contains_batch(stale)) == 1
        with pytest.raises(everbloom.InvalidArgumentError, match="already"):
            seen.contains_batch(stale)


def test_batches_take_little_memory(run_python):
    """The column has 200 MB, and the iterator's keys would have 300 MB."""
    program = """
        import resource, everbloom, numpy, pyarrow
        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        seen = everbloom.Writer("seen.bloom", error_rate=0.5, capacity=3_000_000)
        parts = numpy.arange(0, 200_000_001, 100), numpy.ones(200_000_000, "i1")
        column = pyarrow.LargeStringArray.from_buffers(2_000_000, *map(pyarrow.py_buffer, parts))
        before = peak()
        seen.insert_batch(column)
        seen.update(f"{number:050}" for number in range(3_000_000))
        print(peak() - before)
    """
    assert int(run_python(program)) < 30_000_000
