"""The few things that are asked of a file system: to write, rename, list and delete files."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pyarrow import NativeFile, fs


def is_uri(place: str) -> bool:
    return re.match(r"\w+:/", place) is not None


@dataclass(frozen=True)
class Folder:
    """A directory, or a prefix in an object store. Changes are durable when their calls return."""

    filesystem: fs.FileSystem
    path: str

    @classmethod
    def at(cls, place: str, filesystem: fs.FileSystem | None) -> Self:
        """The folder at a URI, or at a path in `filesystem`, which by default is the local one."""
        if is_uri(place):
            filesystem, place = fs.FileSystem.from_uri(place)
        filesystem = filesystem or fs.LocalFileSystem()
        while isinstance(filesystem, fs.SubTreeFileSystem):
            filesystem, place = filesystem.base_fs, filesystem.base_path + place
        if isinstance(filesystem, fs.LocalFileSystem):
            # Executors have other working directories.
            place = os.path.abspath(place)
        return cls(filesystem, place.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.filesystem, self.path_of(name))

    def path_of(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def create(self) -> None:
        missing = []
        if self.is_local:
            missing = [p for p in (Path(self.path), *Path(self.path).parents) if not p.exists()]
        self.filesystem.create_dir(self.path)
        for made in missing:
            self._flush(str(made.parent))

    def names(self) -> list[str]:
        """What is in the folder, in order. A missing folder is empty."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries)

    def has(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path_of(name)).is_file)

    def open(self, name: str) -> NativeFile:
        return self.filesystem.open_input_stream(self.path_of(name), compression=None)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return bytes(file.read())

    @contextmanager
    def writing(self, name: str) -> Iterator[NativeFile]:
        """A failure can leave part of the file, even in an object store."""
        with self.filesystem.open_output_stream(self.path_of(name), compression=None) as file:
            yield file
        self._flush(self.path_of(name))
        self._flush(self.path)

    def write(self, name: str, contents: bytes) -> None:
        with self.writing(name) as file:
            file.write(contents)

    def move(self, name: str, folder: Self, new_name: str) -> None:
        """Makes a file appear whole under a name that only its contents can have.

        So if the name exists, then this was done before, or by another driver just now.
        """
        try:
            self.filesystem.move(self.path_of(name), folder.path_of(new_name))
        except OSError:
            if not folder.has(new_name):
                raise
        self._flush(folder.path)

    def delete(self, name: str) -> None:
        try:
            self.filesystem.delete_file(self.path_of(name))
        except OSError:
            if self.has(name):
                raise

    def delete_if_empty(self) -> None:
        # `delete_dir` would take whatever is inside.
        if not self.names():
            try:
                self.filesystem.delete_dir(self.path)
            except OSError:
                if self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound:
                    raise

    def _flush(self, path: str) -> None:
        """PyArrow leaves local files in the page cache."""
        if self.is_local:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
