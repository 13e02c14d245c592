from collections.abc import Callable, Iterable
from datetime import date, timedelta
from os import PathLike
from pathlib import Path
from typing import (
    Any,
    Literal,
    Protocol,
    Self,
    SupportsIndex,
    TypeAlias,
    TypedDict,
    Unpack,
    final,
    overload,
)

from typing_extensions import Buffer, disjoint_base

from .results import Counters, Plan, RepairReport, Stats, Verification

__all__ = [
    "MAX_BOOKMARK_BYTES",
    "Builder",
    "Handle",
    "Reader",
    "Writer",
    "__version__",
    "create_like",
    "export_store",
    "import_store",
    "kernel",
    "merge",
    "plan",
    "repair",
    "snapshot",
    "verify",
]

__version__: str
MAX_BOOKMARK_BYTES: int

class _NumPyArray(Protocol):
    def __array__(self) -> Any: ...

class _ArrowArray(Protocol):
    def __arrow_c_array__(self) -> Any: ...

class _ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> Any: ...

class _Readable(Protocol):
    def read(self, size: int, /) -> Buffer: ...

class _Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...

_Key: TypeAlias = str | Buffer | SupportsIndex
_Column: TypeAlias = _NumPyArray | _ArrowArray | _ArrowStream
_Batch: TypeAlias = _Column | Iterable[_Key]
# A NumPy array of booleans, but NumPy need not be installed.
_ColumnMask: TypeAlias = Any
_Path: TypeAlias = str | bytes | PathLike[str] | PathLike[bytes]
_Progress: TypeAlias = Callable[[int, int], object] | None
_Span: TypeAlias = timedelta | float | None

class _Options(TypedDict, total=False):
    error_rate: float | None
    capacity: int | None
    growth: float | None
    tightening: float | None
    no_growth: bool | None
    max_size: int | None
    seed: int | None
    ignore_case: bool | None

class _PlanOptions(_Options, total=False):
    window: _Span
    window_keys: int | None
    generations: int | None
    refresh: bool | None
    event_time: bool | None

class _WriterOptions(_PlanOptions, total=False):
    max_log_size: int | None
    single_host: bool | None
    shared: bool | None
    wait: _Span
    turn_wait: _Span

@disjoint_base
class Handle:
    @property
    def closed(self) -> bool: ...
    @property
    def path(self) -> Path: ...
    def contains(self, key: _Key, /) -> bool: ...
    @overload
    def contains_batch(self, keys: _Column, /) -> _ColumnMask: ...
    @overload
    def contains_batch(self, keys: Iterable[_Key], /) -> list[bool]: ...
    @overload
    def preview(self, keys: _Column, /) -> _ColumnMask: ...
    @overload
    def preview(self, keys: Iterable[_Key], /) -> list[bool]: ...
    def bookmark(self) -> bytes: ...
    def stats(self) -> Stats: ...
    def preload(self, *, progress: _Progress = None) -> None: ...
    def close(self) -> None: ...
    def __contains__(self, key: _Key, /) -> bool: ...
    def __len__(self) -> int: ...
    def __bool__(self) -> bool: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_exception: object) -> None: ...

@final
class Reader(Handle):
    def __new__(cls, path: _Path) -> Self: ...
    def is_replaced(self) -> bool: ...

@final
class Writer(Handle):
    def __new__(
        cls,
        path: _Path,
        *,
        mode: Literal["open_or_create", "open", "create"] = "open_or_create",
        **options: Unpack[_WriterOptions],
    ) -> Self: ...
    def insert(self, key: _Key, /) -> bool: ...
    def add(self, key: _Key, /) -> None: ...
    def append(self, key: _Key, /) -> None: ...
    @overload
    def insert_batch(self, keys: _Column, /) -> _ColumnMask: ...
    @overload
    def insert_batch(self, keys: Iterable[_Key], /) -> list[bool]: ...
    def update(self, *batches: _Batch) -> None: ...
    def append_batch(self, keys: _Batch, /) -> None: ...
    def sync(self, bookmark: Buffer | None = None) -> None: ...
    def advance_time(self, time: date | float, *, confirmed: bool = False) -> None: ...
    def set_max_size(self, max_size: int | None) -> None: ...
    def counters(self) -> Counters: ...
    def _sync_if_open(self) -> None: ...
    def _after_fork(self) -> None: ...

@final
class Builder:
    def __new__(
        cls,
        destination: _Path,
        *,
        replace: bool = False,
        allow_empty: bool = False,
        wait: _Span = None,
        single_host: bool = False,
        **options: Unpack[_Options],
    ) -> Self: ...
    def add(self, key: _Key, /) -> None: ...
    def update(self, *batches: _Batch) -> None: ...
    def finish(self, *, bookmark: Buffer | None = None, progress: _Progress = None) -> Stats: ...
    def abandon(self) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, kind: object, exception: object, traceback: object, /) -> None: ...

def plan(keys: int, **options: Unpack[_PlanOptions]) -> Plan: ...
def verify(path: _Path, *, progress: _Progress = None) -> Verification: ...
def repair(
    path: _Path,
    *,
    dry_run: bool = False,
    accept_rate: bool = False,
    wait: _Span = None,
    single_host: bool = False,
    progress: _Progress = None,
) -> RepairReport: ...
def snapshot(
    path: _Path,
    destination: _Path,
    *,
    replace: bool = False,
    wait: _Span = None,
    single_host: bool = False,
    progress: _Progress = None,
) -> Stats: ...
def export_store(
    path: _Path, file: _Path | _Writable, *, replace: bool = False, progress: _Progress = None
) -> Stats: ...
def import_store(
    file: _Path | _Readable,
    destination: _Path,
    *,
    replace: bool = False,
    wait: _Span = None,
    single_host: bool = False,
    progress: _Progress = None,
) -> Stats: ...
def create_like(
    model: _Path,
    destination: _Path,
    *,
    replace: bool = False,
    wait: _Span = None,
    single_host: bool = False,
) -> Stats: ...
def merge(
    parts: Iterable[_Path],
    destination: _Path,
    *,
    replace: bool = False,
    wait: _Span = None,
    single_host: bool = False,
    progress: _Progress = None,
) -> Stats: ...
def kernel() -> str: ...
