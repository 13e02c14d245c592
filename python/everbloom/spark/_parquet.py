"""Writes one attempt's rows as Parquet, in bounded memory."""

from contextlib import ExitStack

import pyarrow
import pyarrow.parquet

from ._staging import Staging, rows_file, staged_name

ROW_GROUP_BYTES = 32 << 20
# S3 cannot rename a file of more than 5 GB.
FILE_BYTES = 1 << 30


class RowFiles:
    def __init__(self, staging: Staging, shard: int, attempt: str) -> None:
        self._folder, self._shard, self._attempt = staging.folder, shard, attempt
        self.names: list[str] = []
        self._waiting: list[pyarrow.RecordBatch] = []
        self._waiting_bytes = 0
        self._file = ExitStack()
        self._writer: pyarrow.parquet.ParquetWriter | None = None
        self._written_bytes = 0

    def add(self, rows: pyarrow.RecordBatch) -> None:
        self._waiting.append(rows)
        self._waiting_bytes += rows.nbytes
        if self._waiting_bytes >= ROW_GROUP_BYTES:
            self._write_row_group()
        if self._written_bytes >= FILE_BYTES:
            self._close_file()

    def finish(self) -> None:
        if self._waiting:
            self._write_row_group()
        self._close_file()

    def discard(self) -> None:
        try:
            self._close_file()
        finally:
            for name in self.names:
                self._folder.delete(staged_name(name))

    def _write_row_group(self) -> None:
        rows = pyarrow.Table.from_batches(self._waiting)
        if self._writer is None:
            self.names.append(rows_file(self._shard, self._attempt, len(self.names)))
            file = self._file.enter_context(self._folder.writing(staged_name(self.names[-1])))
            self._writer = self._file.enter_context(
                pyarrow.parquet.ParquetWriter(file, rows.schema)
            )
        self._writer.write_table(rows)
        self._written_bytes += self._waiting_bytes
        self._waiting, self._waiting_bytes = [], 0

    def _close_file(self) -> None:
        self._writer, self._written_bytes = None, 0
        self._file.close()
