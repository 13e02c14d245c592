"""Stores that forget."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone

import pyarrow
import pytest
from test_interface import c_fields

import everbloom

WEEK = {"error_rate": 1e-9, "window": timedelta(days=7), "event_time": True}
DAY = 86_400_000


@pytest.mark.parametrize("refresh", [False, True])
def test_a_key_stays_for_the_window_and_is_then_forgotten(path, refresh):
    with everbloom.Writer(path, refresh=refresh, **WEEK) as seen:
        reader = everbloom.Reader(path)
        seen.advance_time(date(2020, 1, 1))
        assert list(seen.insert_batch(pyarrow.array(["a", "b", "a"]))) == [True, True, False]
        seen.advance_time(date(2020, 1, 8))
        assert seen.insert_batch(["a", "c"]) == [False, True]
        seen.advance_time(date(2020, 1, 10))
        assert reader.contains_batch(["a", "b", "c"]) == [refresh, False, True]
        assert len(reader) == 1 + refresh


def test_the_statistics_describe_each_generation(path):
    with everbloom.Writer(path, generations=7, **WEEK) as seen:
        assert seen.stats().time is None
        seen.advance_time(86_400)
        seen.add("a")
        stats = seen.stats()
    assert (stats.window, stats.window_keys, stats.generations) == (timedelta(days=7), None, 7)
    assert (stats.refresh, stats.event_time, stats.time) == (False, True, DAY)
    [only] = stats.live_generations
    assert (only.start, only.end, only.expiry, only.keys) == (DAY, 2 * DAY, 9 * DAY, 1)
    assert set(vars(only)) == set(type(only).__annotations__) == c_fields("generation_stats")


@pytest.mark.parametrize(
    ("time", "milliseconds"),
    [
        (date(2020, 1, 2), 1_577_923_200_000),
        (datetime(2020, 1, 2, 0, 0, 0, 1000, UTC), 1_577_923_200_001),
        (datetime(2020, 1, 2, 1, tzinfo=timezone(timedelta(hours=1))), 1_577_923_200_000),
        (1_577_923_200.123, 1_577_923_200_123),
        (-5, 0),
    ],
)
def test_a_time_may_be_a_date_a_datetime_or_seconds(path, time, milliseconds):
    with everbloom.Writer(path, **WEEK) as seen:
        seen.advance_time(time)
        assert seen.stats().time == milliseconds


@pytest.mark.parametrize(
    ("time", "error", "words"),
    [
        (datetime(2020, 1, 2, tzinfo=UTC).replace(tzinfo=None), ValueError, "time zone"),
        ("2020-01-02", TypeError, "not str"),
        (True, TypeError, "not bool"),
        (float("nan"), ValueError, "NaN"),
        (float("inf"), ValueError, "out of range"),
        (1_577_923_200_000, ValueError, "check its unit"),
    ],
)
def test_a_doubtful_time_is_refused_and_changes_nothing(path, time, error, words):
    with everbloom.Writer(path, **WEEK) as seen:
        seen.advance_time(date(2020, 1, 1))
        seen.add("a")
        with pytest.raises(error, match=words):
            seen.advance_time(time)
        assert "a" in seen
        seen.advance_time(date(2030, 1, 1), confirmed=True)
        assert "a" not in seen


def test_only_a_window_with_event_time_takes_a_time(seen):
    with pytest.raises(everbloom.InvalidArgumentError, match="event time"):
        seen.advance_time(0)


def test_a_pool_shares_a_window_of_keys(path):
    with everbloom.Writer(path, error_rate=1e-9, window_keys=4000, shared=True) as seen:
        with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
            masks = pool.map(seen.insert_batch, [range(3000), range(1000, 4000)])
            assert sum(map(sum, masks)) == 4000
        seen.update(range(4000, 9000))
        assert not any(seen.contains_batch(range(4000)))
        assert all(seen.contains_batch(range(5000, 9000)))


def test_a_window_can_be_planned_but_not_built(path):
    plan = everbloom.plan(10**8, error_rate=0.01, window=timedelta(days=7))
    assert len(plan.stats.live_generations) == 5
    assert 20 < 8 * plan.stats.bytes / 10**8 < 22
    with pytest.raises(everbloom.InvalidArgumentError, match="create a window"):
        everbloom.Builder(path, error_rate=0.01, window=60)
