"""Descriptions of a store. They can be compared and pickled, and `vars` gives a dict."""

from __future__ import annotations

import types

__all__ = [
    "Counters",
    "Damage",
    "GenerationStats",
    "Plan",
    "RepairReport",
    "Stats",
    "SubFilterStats",
    "Verification",
]

# Importing `typing` would take longer than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import datetime


class SubFilterStats(types.SimpleNamespace):
    """One sub-filter of a store."""

    capacity: int
    """How many keys it holds when full."""
    target: float
    """Its error rate when full."""
    keys: int
    """How many keys it holds now."""
    bits: int
    """How many bits it has."""
    bits_set_per_key: int
    """How many of them a key sets."""
    bytes: int
    """The length of its file."""
    filled_pages: int
    """How many of its pages a repair has filled with ones."""


class GenerationStats(types.SimpleNamespace):
    """One generation of a window. Its times are of the same kind as `Stats.time`."""

    number: int
    """The number in its directory's name."""
    start: int
    """When it began to take keys."""
    end: int
    """When it stops taking keys."""
    expiry: int
    """When its keys are forgotten."""
    keys: int
    """How many keys it holds."""
    bytes: int
    """The total length of its files."""
    chain_length: int
    """How many of the window's sub-filters are its own."""


class Stats(types.SimpleNamespace):
    """A store at one moment, with the options that it was made with."""

    id: str
    """Tells this store from any other, its snapshots included."""
    error_rate: float
    capacity: int
    growth: float
    tightening: float
    no_growth: bool
    seed: int
    ignore_case: bool
    max_size: int | None
    closed: bool
    """False while a writer has the store, and after one died with it."""
    keys: int
    """Inserts that said new, and appends. After a crash it is an estimate."""
    pending_keys: int
    """How many of `keys` are in the log, and not yet in a sub-filter."""
    bytes: int
    """The total length of its files."""
    log_bytes: int
    """The length of the log, which counts in `bytes`, or 0 if there is none."""
    compound_error_rate: float
    """The error rate once the present sub-filters are full, repairs included."""
    current_error_rate: float
    """An estimate of the error rate now."""
    sub_filters: list[SubFilterStats]
    """Oldest first."""
    next: SubFilterStats | None
    """What the next growth adds, or None if the store cannot grow."""
    window: datetime.timedelta | None
    window_keys: int | None
    generations: int | None
    refresh: bool
    event_time: bool
    time: int | None
    """A window's time: milliseconds since 1970 or, with `window_keys`, its count of new keys."""
    live_generations: list[GenerationStats]
    """Those of a window that have not expired, oldest first."""


class Counters(types.SimpleNamespace):
    """What a writer has done since it was opened."""

    keys_offered: int
    """The keys given to inserts and appends that succeeded."""
    keys_new: int
    """How many of those were reported as new, or appended."""
    keys_unsynced: int
    """The new keys that a power loss could take now."""
    keys_pending: int
    """The new keys that are in the log, and not yet in a sub-filter."""
    syncs: int
    """The calls to sync that succeeded."""
    sync_time: datetime.timedelta
    """The time spent in those calls, summed over all threads."""
    checkpoints: int
    """How often the log's keys were moved to the sub-filters."""
    growths: int
    """How many sub-filters were added."""
    bytes_flushed: int
    """The pages of the log and of the sub-filters that flushes covered, in bytes."""


class Plan(types.SimpleNamespace):
    """What a store would look like with some number of keys."""

    stats: Stats
    """Its id is zeros, and so is its seed unless one was given."""
    single_filter_bytes: int
    """The size of one filter that was told the number in advance."""


class Damage(types.SimpleNamespace):
    """One damaged part of a store."""

    file: str
    """The file's name within the store."""
    start: int
    """The offset of the first damaged byte."""
    end: int
    """The offset just past the last."""
    problem: str


class Verification(types.SimpleNamespace):
    """What `verify` found."""

    is_sound: bool
    damage: list[Damage]
    bytes: int
    """How many bytes were checked."""


class RepairReport(types.SimpleNamespace):
    """What `repair` did, or would do in a dry run."""

    damage: list[Damage]
    """Empty if the store was sound."""
    filled_pages: int
    """How many pages were filled with ones."""
    promised_error_rate: float
    compound_error_rate: float
    """The error rate after the repair, once the present sub-filters are full."""
    exceeds_promised_rate: bool
