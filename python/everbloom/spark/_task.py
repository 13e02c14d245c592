"""An executor's part: filters rows through private copies of their shards.

An attempt starts from the committed version of its shard, and writes only under names of its own.
So it never finds the keys of another attempt, and nothing that it does counts until the driver
commits its report.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow
import pyarrow.compute

from .. import Writer, export_store, import_store
from ..errors import DamagedError, LockedError, WrongTypeError
from ._parquet import RowFiles
from ._records import Parameters
from ._staging import Staging
from ._state import State, claim_file, shard_file


@dataclass(frozen=True)
class Job:
    """What every task of a run is told."""

    state: State
    staging: Staging
    parameters: Parameters
    shards: list[str | None]
    schema: pyarrow.Schema
    """That of the output. A batch has these columns, then any others, and last its shard."""

    def check_is_wanted(self) -> None:
        claim = claim_file(self.staging.ticket)
        if not (self.staging.is_open() and self.state.claims.has(claim)):
            raise LockedError(
                f"this task's run is over, or this machine does not see the driver's files in "
                f"{self.state.root.path} and {self.staging.output.path}"
            )


@dataclass(frozen=True)
class Report:
    """What one attempt made of one shard."""

    shard: int
    store: str | None
    """The shard's next file, or None if no key was new."""
    files: list[str]
    rows_read: int
    rows_written: int


def run_task(job: Job, key_column: int, batches: Iterable[pyarrow.RecordBatch]) -> list[Report]:
    attempts: dict[int, _Attempt] = {}
    with ExitStack() as cleanup:
        for batch in batches:
            if batch.column(key_column).null_count:
                key = " or ".join(job.parameters.key)
                raise WrongTypeError(
                    f"{key} is null in some rows, and a null is not a key; "
                    "filter those rows out, or give them a value"
                )
            shard_of_row = batch.column(batch.num_columns - 1)
            shards = shard_of_row.unique().to_pylist()
            for shard in shards:
                if shard not in attempts:
                    attempts[shard] = _Attempt(job, shard, cleanup)
                rows = batch
                if len(shards) > 1:
                    rows = batch.filter(pyarrow.compute.equal(shard_of_row, shard))
                attempts[shard].filter(rows, rows.column(key_column))
        return [attempt.finish() for attempt in attempts.values()]


def _scratch_directory() -> str | None:
    """One of Spark's own, which are on the large disks and are emptied after a killed executor."""
    directories = os.environ.get("SPARK_LOCAL_DIRS")
    return secrets.choice(directories.split(",")) if directories else None


class _Attempt:
    def __init__(self, job: Job, shard: int, cleanup: ExitStack) -> None:
        job.check_is_wanted()
        self._job, self._shard = job, shard
        self._rows_read = self._rows_written = 0
        attempt = secrets.token_hex(8)
        self._store = shard_file(job.staging.ticket, shard, attempt)
        self._files = RowFiles(job.staging, shard, attempt)
        cleanup.push(self._discard_after_failure)
        scratch = tempfile.TemporaryDirectory(prefix="everbloom-", dir=_scratch_directory())
        self._path = Path(cleanup.enter_context(scratch), "shard.bloom")
        self._seen = cleanup.enter_context(self._fetch(job.shards[shard]))

    def _fetch(self, name: str | None) -> Writer:
        # Nothing here is synced before it is closed, so a log would save nothing.
        options = self._job.parameters.of_shard()
        options["max_log_size"] = 0
        if name is None:
            return Writer(self._path, mode="create", **options)
        shards = self._job.state.shards
        try:
            with shards.open(name) as file:
                import_store(file, self._path)
        except DamagedError as error:
            raise DamagedError(f"{shards.path_of(name)}: {error}") from None
        seen = Writer(self._path, mode="open", **options)
        # Another shard, or an older version of this one, is a sound store that lacks keys.
        if seen.bookmark() != name.encode():
            seen.close()
            raise DamagedError(f"{shards.path_of(name)} holds another store than was written there")
        return seen

    def filter(self, batch: pyarrow.RecordBatch, keys: pyarrow.Array) -> None:
        schema = self._job.schema
        rows = pyarrow.RecordBatch.from_arrays(batch.columns[: len(schema)], schema=schema)
        new = rows.filter(self._seen.insert_batch(keys))
        self._rows_read += len(rows)
        self._rows_written += len(new)
        if len(new):
            self._files.add(new)

    def finish(self) -> Report:
        self._files.finish()
        store = self._store if self._rows_written else None
        if store:
            self._seen.sync(bookmark=store.encode())
            self._seen.close()
            # An export straight to the stream would make this copy too, but in TMPDIR.
            exported = self._path.with_suffix(".tar")
            export_store(self._path, exported)
            with exported.open("rb") as source, self._job.state.shards.writing(store) as file:
                shutil.copyfileobj(source, file, 1 << 20)
        # If the driver has cleaned up already, it has not seen these files.
        self._job.check_is_wanted()
        return Report(self._shard, store, self._files.names, self._rows_read, self._rows_written)

    def _discard_after_failure(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            try:
                self._files.discard()
            finally:
                self._job.state.shards.delete(self._store)
