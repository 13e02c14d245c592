"""The exceptions. Each is an `Error`, and also the built-in exception that matches it, if any.

The extension finds a class by the name of the library's kind of error.
"""


class Error(Exception):
    """The base class of everbloom's exceptions."""

    applied: int
    """After a batch call that adds keys: how many of them, from the first on, were added."""
    answers: list[bool]
    """After `insert_batch`: the mask for those keys. For a column it may be a NumPy array."""


class WrongTypeError(Error, TypeError):
    """A key, a batch or an option has a type that is not accepted."""


class ClosedError(Error, ValueError):
    """The handle is closed, or the builder is spent."""


class InvalidArgumentError(Error, ValueError):
    """An argument is missing, malformed or outside its accepted range."""


class NotFoundError(Error, FileNotFoundError):
    """There is no store at the path."""


class AlreadyExistsError(Error, FileExistsError):
    """Something is already where a new store was to go."""


class NotAStoreError(Error):
    """The path holds something other than a store."""


class DamagedError(Error):
    """A file of the store is corrupt, missing or stale. Repair the store, or restore it."""


class TooNewError(Error):
    """The store needs a later release of everbloom."""


class MismatchError(Error, ValueError):
    """A given parameter contradicts the stored one."""


class LockedError(Error):
    """The store has another writer."""


class FullError(Error):
    """A new key needs growth that the parameters or the size cap forbid. The store stays usable."""


class NoSpaceError(Error, OSError):
    """The disk, a quota or the file-size limit leaves no room. Nothing is lost."""


class PermissionDeniedError(Error, PermissionError):
    """Permissions or a read-only mount forbid the call."""


class IoError(Error, OSError):
    """Any other failure of the operating system."""


class ReplacedError(Error):
    """The store's files were replaced or deleted. Open the path again."""


class PoisonedError(Error):
    """An earlier failure disabled this writer. Close it, and open the store again."""


class ForkedError(Error):
    """An exclusive writer or a builder works only in the process that made it."""


class NetworkFileSystemError(Error):
    """The store is on NFS, SMB, FUSE or the like, and `single_host` was not set."""


class RateNotAcceptedError(Error):
    """A repair would exceed the promised error rate, and `accept_rate` was not set."""


class KeysLostError(Error):
    """A repair was refused, because a missing or stale file held keys."""


class EmptyInputError(Error, ValueError):
    """A builder was given no keys, and `allow_empty` was not set."""


class CancelledError(Error):
    """A daemon thread's call was stopped because Python is exiting. It changed nothing."""
