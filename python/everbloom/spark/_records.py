"""What a state records, and its JSON. docs/spark.md describes the files."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from .. import plan
from ..errors import DamagedError, InvalidArgumentError, MismatchError, TooNewError

FORMAT = 1
DEFAULT_SHARDS = 16
MAX_SHARDS = 100_000


@dataclass(frozen=True)
class Parameters:
    """What the first run fixes for good."""

    key: list[str]
    shards: int
    error_rate: float
    capacity: int
    """Of all shards together."""
    growth: float
    tightening: float
    ignore_case: bool

    @classmethod
    def settle(cls, recorded: Self | None, given: dict[str, Any]) -> Self:
        """Checks the given parameters against the recorded ones, or else completes them."""
        if recorded is None:
            return cls._of_new_state(**given)
        for name, value in given.items():
            if value != getattr(recorded, name):
                raise MismatchError(
                    f"the state was made with {name}={getattr(recorded, name)!r}, "
                    f"so it cannot be used with {name}={value!r}"
                )
        return recorded

    @classmethod
    def _of_new_state(
        cls,
        key: list[str],
        shards: int = DEFAULT_SHARDS,
        capacity: int | None = None,
        **options: Any,
    ) -> Self:
        if type(shards) is not int or not 1 <= shards <= MAX_SHARDS:
            raise InvalidArgumentError(
                f"shards is {shards!r}, but must be an int from 1 to {MAX_SHARDS}"
            )
        if capacity is not None and (type(capacity) is not int or capacity < 1):
            raise InvalidArgumentError(f"capacity is {capacity!r}, but must be a positive int")
        store = plan(0, capacity=capacity and _share(capacity, shards), **options).stats
        return cls(
            key=key,
            shards=shards,
            error_rate=store.error_rate,
            capacity=capacity or store.capacity * shards,
            growth=store.growth,
            tightening=store.tightening,
            ignore_case=store.ignore_case,
        )

    def of_shard(self) -> dict[str, Any]:
        """The options of one shard's store. A key meets one shard, so each has the whole rate."""
        return {
            "error_rate": self.error_rate,
            "capacity": _share(self.capacity, self.shards),
            "growth": self.growth,
            "tightening": self.tightening,
            "ignore_case": self.ignore_case,
        }


def _share(capacity: int, shards: int) -> int:
    return -(-capacity // shards)


@dataclass(frozen=True)
class Run:
    """What a run did."""

    name: str
    output: str
    """Where its files are: a URI, or a path in the `filesystem` that it was given."""
    files: list[str]
    """The names of its Parquet files in `output`."""
    rows_read: int
    rows_written: int
    repeated: bool = False
    """True if an earlier call had committed the run, so that this one did not read its rows."""


@dataclass(frozen=True)
class Unpublished:
    """What is needed of a committed run until its files are all in its output."""

    ticket: str
    """That of the driver whose staging folder has the files."""
    previous: list[str | None]
    """The shards before the run."""


@dataclass(frozen=True)
class Manifest:
    """One version of the whole state. It has no parameters until a run is committed."""

    parameters: Parameters | None = None
    shards: list[str | None] = field(default_factory=list)
    """The file of each shard, or None if it has no keys."""
    run: Run | None = None
    """The last one that was committed."""
    unpublished: Unpublished | None = None


@dataclass(frozen=True)
class Claim:
    """A driver's notice that it has started, which also says where it may leave files."""

    output: str


def encode(record: Claim | Manifest | Run) -> bytes:
    fields = {"format": FORMAT, **asdict(record)}
    return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1).encode()


def decode_claim(contents: bytes, path: str) -> Claim:
    return Claim(**_fields(contents, path))


def decode_run(contents: bytes, path: str) -> Run:
    return Run(**_fields(contents, path))


def decode_manifest(contents: bytes, path: str) -> Manifest:
    fields = _fields(contents, path)
    for name, kind in ("parameters", Parameters), ("run", Run), ("unpublished", Unpublished):
        fields[name] = fields[name] and kind(**fields[name])
    return Manifest(**fields)


def _fields(contents: bytes, path: str) -> dict[str, Any]:
    try:
        fields = dict(json.loads(contents))
        is_sound = fields.pop("checksum") == _checksum(fields)
        version = fields.pop("format")
    except (ValueError, TypeError, KeyError):
        is_sound = False
    if not is_sound:
        raise DamagedError(f"{path} is damaged; restore the state from a copy")
    if version != FORMAT:
        raise TooNewError(f"{path} has format {version}, which needs a later release of everbloom")
    return fields


def _checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields, sort_keys=True).encode())
