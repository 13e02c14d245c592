"""Times one of Python's filters for ../../src/python.rs, and prints a figure for each column.

Its arguments are the filter's name, a file of keys to add, a file of absent keys, and a directory.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import abloom
import everbloom
import fastbloom_rs
import pybloom_live
import pybloomfilter
import rbloom

RATE = 0.01
name, added_file, absent_file, home = sys.argv[1:]


def read(file: str) -> list[str]:
    """New strings for each pass, since a string remembers its hash."""
    return Path(file).read_text().splitlines()


def new_store(**options: Any) -> everbloom.Writer:
    return everbloom.Writer(tempfile.mkdtemp(dir=home), error_rate=RATE, **options)


# How to make each for a number of keys, and its bulk calls to add and to look up.
FILTERS: dict[str, tuple[Callable[[int], Any], str, str]] = {
    "everbloom, told the size": (
        lambda count: new_store(capacity=count, no_growth=True),
        "update",
        "contains_batch",
    ),
    "abloom, savable": (
        lambda n: abloom.BloomFilter(n, RATE, serializable=True),
        "update",
        "",
    ),
    "rbloom, not savable": (lambda count: rbloom.Bloom(count, RATE), "update", ""),
    "fastbloom-rs": (
        lambda count: fastbloom_rs.BloomFilter(count, RATE),
        "add_str_batch",
        "contains_str_batch",
    ),
    "pybloomfiltermmap3": (
        lambda count: pybloomfilter.BloomFilter(
            count, RATE, tempfile.mkdtemp(dir=home) + "/bits"
        ),
        "update",
        "",
    ),
    "everbloom, growing": (lambda _: new_store(), "update", "contains_batch"),
    "pybloom-live, growing": (
        # everbloom's first capacity and growth.
        lambda _: pybloom_live.ScalableBloomFilter(1_000_000, RATE, mode=2),
        "",
        "",
    ),
    "set": (lambda _: set(), "update", ""),
}


def each(call: Callable[[list[str]], object], keys: list[str]) -> float:
    start = time.perf_counter()
    call(keys)
    return (time.perf_counter() - start) * 1e9 / len(keys)


def main() -> None:
    make, bulk_add, bulk_look_up = FILTERS[name]
    keys = read(added_file)
    count, seen, found = len(keys), make(len(keys)), []

    def add(keys: list[str], seen: Any = seen) -> None:
        for key in keys:
            seen.add(key)

    def look_up(keys: list[str], seen: Any = seen) -> None:
        hits = 0
        for key in keys:
            if key in seen:
                hits += 1
        found.append(hits / len(keys))

    figures = [each(add, keys)]
    del keys
    absent = read(absent_file)
    figures += [each(look_up, absent), each(look_up, read(added_file)[: len(absent)])]
    if found[1] != 1:
        raise SystemExit(f"{name} has lost keys")
    figures += [
        each(getattr(make(count), bulk_add), read(added_file)) if bulk_add else 0
    ]
    figures += [
        each(getattr(seen, bulk_look_up), read(absent_file)) if bulk_look_up else 0
    ]
    print(*figures, 100 * found[0])


main()
