"""The public call, and the Spark job that takes each row to its shard's task."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import pyarrow
from pyarrow import fs
from pyspark.sql import DataFrame

from ..errors import InvalidArgumentError, WrongTypeError
from ._columns import for_arrow, output_schema
from ._driver import drive
from ._keys import key_bytes, key_positions, shard_of
from ._records import Run
from ._task import Job, Report, run_task


def dedupe(
    rows: DataFrame,
    *,
    key: str | Sequence[str],
    state: str | os.PathLike[str],
    output: str | os.PathLike[str],
    run: str,
    error_rate: float | None = None,
    shards: int | None = None,
    capacity: int | None = None,
    growth: float | None = None,
    tightening: float | None = None,
    ignore_case: bool | None = None,
    filesystem: fs.FileSystem | None = None,
) -> Run:
    """Adds to `output`, as Parquet, one row for each key that `state` has not seen, and records it.

    `key` names one column or several, of strings, binary or integers, with no nulls. `state` and
    `output` are URIs that `pyarrow.fs` knows, or paths in `filesystem`, which by default is the
    local one. The driver and every executor must reach both.

    `run` names this batch of rows. After any failure, repeat the call: no row is lost or written
    twice. If a run of that name has finished, the call changes nothing. A run that starts while
    another is going makes the earlier one raise `LockedError`.

    The first run needs `error_rate`, and fixes it, `key` and the parameters after it. `shards` is
    16 by default, and `capacity` is for all of them together. Later runs may leave them out, and
    raise `MismatchError` if they differ.
    """
    if rows.isStreaming:
        raise InvalidArgumentError("the rows are a stream; call this from foreachBatch")
    if not isinstance(run, str):
        raise WrongTypeError(f"the run's name must be a str, not {type(run).__name__}")
    key = [key] if isinstance(key, str) else list(key)
    positions = key_positions(rows.schema, key)
    parameters = {
        "key": key,
        "error_rate": error_rate,
        "shards": shards,
        "capacity": capacity,
        "growth": growth,
        "tightening": tightening,
        "ignore_case": ignore_case,
    }
    return drive(
        partial(_run_tasks, rows, positions),
        output_schema(rows),
        state=os.fspath(state),
        output=os.fspath(output),
        run=run,
        filesystem=filesystem,
        parameters={name: value for name, value in parameters.items() if value is not None},
    )


def _run_tasks(rows: DataFrame, key_positions: list[int], job: Job) -> list[Report]:
    rows = for_arrow(rows)
    key = key_bytes([rows.schema[position] for position in key_positions])
    shard = shard_of(key, job.parameters)
    # The task's key and shard are worked out after the shuffle, from the very row that it writes.
    rows = rows.repartitionById(job.parameters.shards, shard)
    key_column = key_positions[0]
    if len(key_positions) > 1:
        key_column, rows = len(rows.columns), rows.withColumn("key", key)
    results = rows.withColumn("shard", shard).mapInArrow(
        partial(_task, job, key_column), "outcome binary"
    )
    # Spark gives the result of one successful attempt for each partition.
    outcomes = [pickle.loads(result.outcome) for result in results.collect()]
    for outcome in outcomes:
        if isinstance(outcome, WrongTypeError):
            raise outcome
    return [report for outcome in outcomes for report in outcome]


def _task(
    job: Job, key_column: int, batches: Iterable[pyarrow.RecordBatch]
) -> Iterator[pyarrow.RecordBatch]:
    outcome: list[Report] | WrongTypeError
    try:
        outcome = run_task(job, key_column, batches)
    except WrongTypeError as error:
        # Spark would try again in vain, and then wrap the error in one of its own.
        outcome = error
    yield pyarrow.record_batch({"outcome": [pickle.dumps(outcome)]})
