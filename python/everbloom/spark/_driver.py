"""The driver's part: the steps of a run, in an order that survives a kill between any two.

1. Take the state over, and finish the last run if its driver did not.
2. Have the tasks stage their rows and write their shards.
3. Commit a manifest that names both. From here on, any driver can finish the run.
4. Move the rows into the output, and commit a manifest that says so.
5. Delete what is no longer needed, and record the run's name as finished.
"""

import logging
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow
from pyarrow import fs

from ..errors import DamagedError, InvalidArgumentError, LockedError, MismatchError, NotFoundError
from ._folder import Folder, is_uri
from ._parquet import RowFiles
from ._records import Claim, Manifest, Parameters, Run, Unpublished
from ._staging import Staging
from ._state import Lease, State
from ._task import Job, Report

_log = logging.getLogger("everbloom.spark")

Tasks = Callable[[Job], list[Report]]


def drive(
    tasks: Tasks,
    schema: pyarrow.Schema,
    *,
    state: str,
    output: str,
    run: str,
    filesystem: fs.FileSystem | None,
    parameters: dict[str, Any],
) -> Run:
    """Does one run. `tasks` gives the report of exactly one attempt for each shard with rows."""
    if filesystem is not None and (is_uri(state) or is_uri(output)):
        raise InvalidArgumentError("with a filesystem, state and output must be paths, not URIs")
    shared = State(Folder.at(state, filesystem))
    output = _recorded_form(output, filesystem)
    if (_output_folder(shared, output).path + "/").startswith(shared.root.path + "/"):
        raise InvalidArgumentError(f"the output, {output}, must be outside the state")

    # A repeat and a mistake are dealt with before the claim, which would stop a run in progress.
    finished = shared.finished_run(run)
    recorded = (shared.highest_manifest() or Manifest()).parameters
    if recorded is None and "error_rate" not in parameters:
        raise NotFoundError(f"there is no state at {shared.root.path}; error_rate would make one")
    Parameters.settle(recorded, parameters)
    if finished:
        return _repeated(shared, finished, output)

    shared.create()
    lease = Lease(shared)
    try:
        return _Driver(shared, lease, run, output).run(tasks, schema, parameters)
    except Exception as error:
        # A later driver deletes this one's files, which makes it fail in all sorts of ways.
        if not isinstance(error, LockedError) and lease.is_over():
            raise lease.gave_way() from error
        raise


def _recorded_form(output: str, filesystem: fs.FileSystem | None) -> str:
    """The output, in a form by which a later driver can find it."""
    if re.search(r"^\w+://[^/@]*:[^/]*@|[?&](sig|client_secret)=", output):
        raise InvalidArgumentError(
            "the output's URI has a secret, and the state would record it; "
            "give credentials through the environment or `filesystem`"
        )
    folder = Folder.at(output, filesystem)
    if folder.is_local:
        return f"file://{folder.path}"
    return output.rstrip("/") if is_uri(output) else folder.path


def _output_folder(state: State, recorded: str) -> Folder:
    if recorded.startswith("file://"):
        return Folder(fs.LocalFileSystem(), recorded.removeprefix("file://"))
    return Folder.at(recorded, state.root.filesystem)


def _repeated(state: State, run: Run, output: str) -> Run:
    if run.output != output:
        raise MismatchError(
            f"the run {run.name!r} has written to {run.output} already, "
            f"so a run that writes to {output} needs another name"
        )
    # Whoever has emptied the output after a failure expects this call to fill it again.
    if run.rows_written and not _is_delivered(state, run):
        raise DamagedError(
            f"the run {run.name!r} has finished, but files of it are no longer in {run.output}; "
            "its keys are recorded, so its rows cannot be written again. If they were deleted, "
            "restore them or the state from a copy; if they were moved, do not repeat the run"
        )
    return replace(run, repeated=True)


def _is_delivered(state: State, run: Run) -> bool:
    return set(run.files) <= set(_output_folder(state, run.output).names())


class _Driver:
    def __init__(self, state: State, lease: Lease, name: str, output: str) -> None:
        self._state, self._lease, self._name, self._output = state, lease, name, output

    def run(self, tasks: Tasks, schema: pyarrow.Schema, given: dict[str, Any]) -> Run:
        manifest = self._lease.take_over(Claim(self._output))
        manifest = self._finish(self._undo_if_output_is_gone(manifest))
        if finished := self._state.finished_run(self._name):
            return _repeated(self._state, finished, self._output)

        parameters = Parameters.settle(manifest.parameters, given)
        shards = manifest.shards or [None] * parameters.shards
        staging = self._staging(self._output, self._lease.ticket)
        try:
            staging.open()
            run, next_shards = self._work(
                tasks, Job(self._state, staging, parameters, shards, schema)
            )
            self._lease.check()
        except BaseException:
            self._clean_up(manifest)
            raise
        committed = Manifest(parameters, next_shards, run, Unpublished(staging.ticket, shards))
        self._lease.commit(committed)
        self._finish(committed)
        return run

    def _work(self, tasks: Tasks, job: Job) -> tuple[Run, list[str | None]]:
        reports = sorted(tasks(job), key=lambda report: report.shard)
        if len({report.shard for report in reports}) < len(reports):
            raise InvalidArgumentError(
                "rows of one shard reached two tasks, so the key changed on the way; "
                "if a UDF makes it, mark that with asNondeterministic()"
            )
        shards = list(job.shards)
        for report in reports:
            shards[report.shard] = report.store or shards[report.shard]
        files = [file for report in reports for file in report.files] or _write_no_rows(job)
        self._check_shards(shards)
        if missing := job.staging.missing(files):
            raise DamagedError(f"{missing[0]} has vanished from {job.staging.folder.path}")
        rows_read = sum(report.rows_read for report in reports)
        rows_written = sum(report.rows_written for report in reports)
        return Run(self._name, self._output, files, rows_read, rows_written), shards

    def _check_shards(self, shards: list[str | None]) -> None:
        folder = self._state.shards
        if missing := set(filter(None, shards)).difference(folder.names()):
            raise DamagedError(f"{folder.path_of(min(missing))} is missing; restore the state")

    def _undo_if_output_is_gone(self, manifest: Manifest) -> Manifest:
        """People empty a failed job's output before they repeat it, and the staged rows go too."""
        run, unpublished = manifest.run, manifest.unpublished
        if not (run and unpublished):
            return manifest
        staging = self._staging(run.output, unpublished.ticket)
        missing = staging.missing(run.files)
        if not missing:
            return manifest
        if missing != run.files or (run.name, run.output) != (self._name, self._output):
            raise DamagedError(
                f"the run {run.name!r} is unfinished, and {len(missing)} of its {len(run.files)} "
                f"files have been deleted from {run.output}; delete any others that the manifest "
                f"lists, and {staging.folder.path}, and repeat that run before any other"
            )
        manifest = Manifest(manifest.parameters, unpublished.previous)
        self._lease.commit(manifest)
        return manifest

    def _finish(self, manifest: Manifest) -> Manifest:
        """Does whatever is left of the committed manifest's run."""
        self._check_shards(manifest.shards)
        run = manifest.run
        if run and manifest.unpublished:
            self._staging(run.output, manifest.unpublished.ticket).publish(run.files)
            manifest = replace(manifest, unpublished=None)
            self._lease.commit(manifest)
        self._clean_up(manifest)
        if run and not self._state.finished_run(run.name):
            output = _output_folder(self._state, run.output)
            if _is_delivered(self._state, run) and not output.has("_SUCCESS"):
                output.write("_SUCCESS", b"")
            self._lease.record_finished(run)
        return manifest

    def _clean_up(self, manifest: Manifest) -> None:
        for ticket in self._lease.tickets_so_far():
            with _only_a_warning():
                self._staging(self._state.claim(ticket).output, ticket).delete()
        with _only_a_warning():
            self._lease.delete_unused(manifest)

    def _staging(self, output: str, ticket: str) -> Staging:
        return Staging(_output_folder(self._state, output), ticket)


@contextmanager
def _only_a_warning() -> Iterator[None]:
    """Leftover files do no harm, so an output that is out of reach must not stop later runs."""
    try:
        yield
    except (OSError, DamagedError) as error:
        _log.warning("could not delete files that are no longer needed: %s", error)


def _write_no_rows(job: Job) -> list[str]:
    """Spark cannot read a directory that has no file to take the columns from."""
    files = RowFiles(job.staging, 0, secrets.token_hex(8))
    files.add(pyarrow.RecordBatch.from_pylist([], schema=job.schema))
    files.finish()
    return files.names
