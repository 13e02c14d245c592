"""Times one kind of column for ../../src/python.rs, and prints a figure for each of its calls.

Its arguments are the kind, a file of keys to add, a file of absent keys, and a directory.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import everbloom
import numpy
import polars
import pyarrow

kind, added_file, absent_file, home = sys.argv[1:]


def read(file: str, first_number: int) -> Any:
    lines = polars.read_csv(file, has_header=False).to_series().rechunk()
    if kind.startswith("polars"):
        return lines
    if kind.startswith("PyArrow"):
        return pyarrow.chunked_array(lines).cast(pyarrow.large_string())
    return numpy.arange(first_number, first_number + len(lines))


def each(call: Callable[[Any], object], column: Any) -> float:
    start = time.perf_counter()
    call(column)
    return (time.perf_counter() - start) * 1e9 / len(column)


def measure(added: Any, absent: Any, pool: ThreadPoolExecutor) -> list[float]:
    def in_two_threads(column: Any) -> None:
        half = len(column) // 2
        list(pool.map(seen.contains_batch, [column[:half], column[half:]]))

    store = tempfile.mkdtemp(dir=home)
    with everbloom.Writer(
        store, error_rate=0.01, capacity=len(added), no_growth=True
    ) as seen:
        insert = each(seen.insert_batch, added)
        seen.sync()
        return [
            insert,
            each(seen.contains_batch, absent),
            each(seen.contains_batch, added),
            each(in_two_threads, added),
            each(seen.preview, absent),
        ]


with ThreadPoolExecutor(2) as threads:
    columns = read(added_file, 0), read(absent_file, 10**12)
    # Rust's rounds share one process, whose allocator has its memory already. So does a second pass.
    measure(*columns, threads)
    print(*measure(*columns, threads))
