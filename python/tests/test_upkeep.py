"""Planning, building, copying, verifying and repairing."""

import os

import pyarrow as pa
import pytest

import everbloom


class Stop(Exception):
    pass


def stop_at_the_end(done, total):
    if done == total:
        raise Stop


def test_a_plan_matches_the_store(seen):
    seen.update(range(5000))
    plan = everbloom.plan(5000, error_rate=1e-12, capacity=1000)
    assert plan.stats.sub_filters == seen.stats().sub_filters
    assert 0 < plan.single_filter_bytes < plan.stats.bytes
    with pytest.raises(everbloom.FullError):
        everbloom.plan(5000, error_rate=0.1, capacity=10, no_growth=True)


@pytest.mark.parametrize("seed", [None, 0])
def test_a_build_is_sized_for_its_distinct_keys(path, seed):
    with everbloom.Builder(path, error_rate=1e-12, seed=seed) as builder:
        builder.add("a")
        builder.update(range(20_000), pa.array(["a", "b"]), pa.array([7, -7]))
        assert not path.exists()
        stats = builder.finish(bookmark=b"v1")
    reader = everbloom.Reader(path)
    assert (stats.keys, stats.capacity, reader.bookmark()) == (20_003, 20_003, b"v1")
    assert (stats.seed == 0) == (seed == 0)
    assert all(reader.contains_batch(["a", "b", -7, *range(20_000)]))
    assert "c" not in reader
    for call, *arguments in (builder.add, "c"), (builder.update, []), (builder.finish,):
        with pytest.raises(everbloom.ClosedError, match="finished or abandoned"):
            call(*arguments)


def test_a_with_block_finishes_a_build_unless_it_fails(path):
    with pytest.raises(TypeError), everbloom.Builder(path, error_rate=0.1) as builder:
        builder.update(["a", None])
    with pytest.raises(everbloom.EmptyInputError), everbloom.Builder(path, error_rate=0.1):
        pass
    with pytest.raises(Stop), everbloom.Builder(path, error_rate=0.1) as builder:
        builder.add("a")
        builder.finish(progress=stop_at_the_end)
    with everbloom.Builder(path, error_rate=0.1) as builder:
        builder.add("a")
        builder.abandon()
    assert os.listdir(path.parent) == []
    with everbloom.Builder(path, error_rate=0.1, allow_empty=True):
        pass
    assert len(everbloom.Reader(path)) == 0


def test_bad_arguments_do_not_spend_a_builder(path):
    builder = everbloom.Builder(path, error_rate=0.1)
    builder.add("a")
    with pytest.raises(TypeError, match="progress must be a function"):
        builder.finish(progress=True)
    with pytest.raises(ValueError, match="bookmark"):
        builder.finish(bookmark=bytes(5000))
    assert builder.finish().keys == 1


def test_replacing_a_store(seen, path):
    reader = everbloom.Reader(path)
    with pytest.raises(everbloom.LockedError):
        everbloom.Builder(path, error_rate=0.1, replace=True, wait=0.01)
    seen.close()
    with pytest.raises(FileExistsError):
        everbloom.Builder(path, error_rate=0.1)
    assert not reader.is_replaced()
    with everbloom.Builder(path, error_rate=0.1, replace=True) as builder:
        builder.add("a")
    assert reader.is_replaced()
    assert ("a" in reader, "a" in everbloom.Reader(path)) == (False, True)


def test_a_snapshot_beside_a_writer(seen, path):
    copy = path.with_name("copy.bloom")
    seen.add("a")
    with pytest.raises(Stop):
        everbloom.snapshot(path, copy, progress=stop_at_the_end)
    assert os.listdir(path.parent) == [path.name]
    assert everbloom.snapshot(path, copy).closed
    seen.add("b")
    with pytest.raises(FileExistsError):
        everbloom.snapshot(path, copy)
    assert everbloom.Reader(copy).contains_batch(["a", "b"]) == [True, False]
    everbloom.snapshot(path, copy, replace=True)
    assert "b" in everbloom.Reader(copy)


def test_damage_is_an_error_until_it_is_repaired(seen, path):
    seen.update(range(500))
    with pytest.raises(everbloom.LockedError):
        everbloom.repair(path, wait=0.01)
    seen.close()
    assert everbloom.verify(path).is_sound
    file = path / "0000.filter"
    size = file.stat().st_size
    file.write_bytes(file.read_bytes()[:-4096] + bytes(4096))

    verification = everbloom.verify(path)
    assert not verification.is_sound
    assert [(it.file, it.start, it.end) for it in verification.damage] == [
        (file.name, size - 4096, size)
    ]
    with pytest.raises(everbloom.DamagedError):
        everbloom.Reader(path).contains_batch(range(500))
    with pytest.raises(everbloom.DamagedError):
        all(map(everbloom.Reader(path).contains, range(500)))

    report = everbloom.repair(path, dry_run=True)
    assert (report.filled_pages, report.exceeds_promised_rate) == (1, True)
    with pytest.raises(everbloom.RateNotAcceptedError):
        everbloom.repair(path)
    assert everbloom.repair(path, accept_rate=True) == report
    assert all(everbloom.Reader(path).contains_batch(range(500)))
