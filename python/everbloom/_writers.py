"""Keeps track of this process's writers, for when it forks or exits."""

import atexit
import os
import sys
from weakref import WeakValueDictionary

from ._native import Writer
from .errors import Error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_writers: WeakValueDictionary[int, Writer] = WeakValueDictionary()
_has_worker_hook = False


def track(writer: Writer) -> None:
    _writers[id(writer)] = writer


def close_at_worker_exit() -> None:
    """A worker of `multiprocessing` may end with `os._exit`, which skips `atexit`."""
    global _has_worker_hook
    if not _has_worker_hook and "multiprocessing.util" in sys.modules:
        import multiprocessing.util

        if multiprocessing.parent_process() is not None:
            _has_worker_hook = True
            multiprocessing.util.Finalize(None, _end_worker, exitpriority=-sys.maxsize)


def _end_worker() -> None:
    import threading

    # Python waits for the other threads only after this, and they may still be writing.
    is_alone = sum(not thread.daemon for thread in threading.enumerate()) == 1
    _with_each(Writer.close if is_alone else Writer._sync_if_open)


def _with_each(action: "Callable[[Writer], None]") -> None:
    failures = []
    # Unlike iterating, this is safe while another thread opens a writer.
    for reference in _writers.valuerefs():
        try:
            if (writer := reference()) is not None:
                action(writer)
        except Error as failure:
            failures.append(failure)
    if failures:
        # Python prints only this message for an exit handler's exception.
        raise ExceptionGroup("; ".join(map(str, failures)), failures)


def _after_fork() -> None:
    global _has_worker_hook
    _has_worker_hook = False
    _with_each(Writer._after_fork)


atexit.register(_with_each, Writer.close)
os.register_at_fork(after_in_child=_after_fork)
