"""Keeps the rows of a day's Parquet file whose id has not come before, on any day.

    python daily_parquet.py seen.bloom events-2027-01-04.parquet new-2027-01-04.parquet

After a failure or a kill, run the same command again before the next day's. No row is then lost or
repeated, since the output appears whole before any of its ids is recorded.
"""

import os
import sys
from pathlib import Path

import polars as pl

import everbloom


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def deduplicate(store: Path, source: Path, output: Path) -> None:
    with everbloom.Writer(store, error_rate=1e-9) as seen:
        if not output.exists():
            rows = pl.read_parquet(source)
            unfinished = output.with_name(output.name + ".part")
            rows.filter(seen.preview(rows["id"])).write_parquet(unfinished)
            flush(unfinished)
            unfinished.rename(output)
        flush(output.parent)
        seen.update(pl.read_parquet(output, columns=["id"])["id"])
        if not all(seen.contains_batch(pl.read_parquet(source, columns=["id"])["id"])):
            sys.exit(f"{output} exists, and was not made from {source}; give the output a new name")


if __name__ == "__main__":
    deduplicate(*map(Path, sys.argv[1:]))
