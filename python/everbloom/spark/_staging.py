"""A hidden folder in the output, where rows wait until their run is committed."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ._folder import Folder

# Tasks deliver only while this file exists.
_OPEN = "_OPEN"
# Readers that look into hidden folders still pass over a file that does not end in `.parquet`.
_STAGED = re.compile(r"_part-\d{5}-[0-9a-f]{16}-\d+\.parquet\.staged")
# An object store renames by copying, one request a file.
_MOVERS = 16


def rows_file(shard: int, attempt: str, number: int) -> str:
    """The name that a file has once it is published."""
    return f"part-{shard:05}-{attempt}-{number}.parquet"


def staged_name(file: str) -> str:
    return f"_{file}.staged"


@dataclass(frozen=True)
class Staging:
    output: Folder
    ticket: str

    @property
    def folder(self) -> Folder:
        return self.output / f"_everbloom-{self.ticket}"

    def open(self) -> None:
        self.folder.create()
        self.folder.write(_OPEN, b"")

    def is_open(self) -> bool:
        return self.folder.has(_OPEN)

    def missing(self, files: list[str]) -> list[str]:
        """Those of the files that are neither staged nor published."""
        # In this order, a file that is being moved is seen in one place or the other.
        staged = set(self.folder.names())
        return [f for f in files if staged_name(f) not in staged and not self.output.has(f)]

    def publish(self, files: list[str]) -> None:
        def move(file: str) -> None:
            self.folder.move(staged_name(file), self.output, file)

        with ThreadPoolExecutor(_MOVERS) as pool:
            list(pool.map(move, files))

    def delete(self) -> None:
        # This goes first, so that a late task either sees that, or has its files in the listing.
        self.folder.delete(_OPEN)
        for name in filter(_STAGED.fullmatch, self.folder.names()):
            self.folder.delete(name)
        self.folder.delete_if_empty()
