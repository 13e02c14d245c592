"""The driver's steps, with no JVM. Its tasks are stand-ins that keep rows and keys as JSON."""

import json
import os
import random
import secrets
from contextlib import suppress
from functools import partial
from itertools import count

import pyarrow as pa
import pytest
from spark_bucket import Client, Killed, dying_after, interleave

import everbloom
from everbloom.spark import _driver, _staging
from everbloom.spark._folder import Folder
from everbloom.spark._records import Claim, Manifest, decode_manifest
from everbloom.spark._staging import rows_file, staged_name
from everbloom.spark._state import Lease, State, shard_file
from everbloom.spark._task import Report

SEEDS = 5000 if os.environ.get("EVERBLOOM_LONG") else 50
SHARDS = 3
PARAMETERS = {"key": ["id"], "error_rate": 1e-9, "shards": SHARDS}
# Each has keys of its own and keys of the others. "c" leaves a shard untouched.
RUNS = {"a": [0, 1, 2, 3, 4, 5], "b": [3, 4, 5, 6, 7, 8], "c": [0, 1, 6, 7, 9, 10]}


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    generator = random.Random(1)
    monkeypatch.setattr(secrets, "token_hex", lambda size: generator.randbytes(size).hex())
    monkeypatch.setattr(_staging, "_MOVERS", 1)


def tasks(keys, job):
    reports = []
    for shard in sorted({key % SHARDS for key in keys}):
        name, attempt = job.shards[shard], secrets.token_hex(8)
        seen = json.loads(job.state.shards.read(name)) if name else []
        mine = [key for key in keys if key % SHARDS == shard]
        new, store, files = sorted(set(mine) - set(seen)), None, []
        if new:
            store = shard_file(job.staging.ticket, shard, attempt)
            files = [rows_file(shard, attempt, 0)]
            job.staging.folder.write(staged_name(files[0]), json.dumps(new).encode())
            job.state.shards.write(store, json.dumps(seen + new).encode())
        reports.append(Report(shard, store, files, len(mine), len(new)))
    return reports


def drive(objects, name, step=lambda: None, *, work=None, output=None, parameters=PARAMETERS):
    return _driver.drive(
        work or partial(tasks, RUNS[name]),
        pa.schema({"id": pa.int64()}),
        state="bucket/state",
        output=output or f"bucket/out/{name}",
        run=name,
        filesystem=Client(objects, step),
        parameters=parameters,
    )


def published(objects):
    files = [contents for path, contents in objects.items() if path.endswith(".parquet")]
    return sorted(key for file in files if file[:4] != b"PAR1" for key in json.loads(file))


def under(objects, folder):
    return sorted(path for path in objects if path.startswith(f"bucket/{folder}/"))


def manifest(objects):
    path = under(objects, "state/manifests")[-1]
    return decode_manifest(objects[path], path)


def assert_exactly_once(objects, names):
    keys = sorted({key for name in names for key in RUNS[name]})
    shards = [f"bucket/state/shards/{name}" for name in manifest(objects).shards]
    assert published(objects) == keys
    assert sorted(key for shard in shards for key in json.loads(objects[shard])) == keys
    assert all(f"bucket/out/{name}/_SUCCESS" in objects for name in names)


def assert_tidy(objects):
    assert len(under(objects, "state/shards")) == SHARDS
    claims = [path for path in under(objects, "state/claims") if path.endswith(".json")]
    assert len(under(objects, "state/manifests")) == len(claims) == 1
    assert not [path for path in objects if "_everbloom" in path]


def killed_runs(name, *earlier):
    """What is left by a driver that dies at its first request, at its second, and so on."""
    start = {}
    for run in earlier:
        drive(start, run)
    for steps in count():
        objects = dict(start)
        with suppress(Killed):
            drive(objects, name, dying_after(steps))
            assert steps > 50
            return
        yield objects


@pytest.mark.parametrize("earlier", [[], ["a"]])
def test_a_driver_killed_at_any_step_is_mended_by_a_repeat(earlier):
    for objects in killed_runs("b", *earlier):
        visible = {path: objects[path] for path in objects if path.endswith(".parquet")}
        if "bucket/out/b/_SUCCESS" in objects:
            assert set(RUNS["b"]) <= set(published(objects))
        run = drive(objects, "b")
        assert (run.rows_read, run.rows_written) == (6, 3 if earlier else 6)
        assert visible.items() <= objects.items()
        assert_exactly_once(objects, [*earlier, "b"])
        assert_tidy(objects)


def test_a_committed_run_is_finished_by_the_next_and_any_other_leaves_no_trace():
    outcomes = set()
    for objects in killed_runs("b", "a"):
        is_committed = manifest(objects).run.name == "b"
        outcomes.add(is_committed)
        drive(objects, "c")
        assert_exactly_once(objects, "abc" if is_committed else "ac")
        assert_tidy(objects)
        assert drive(objects, "b").repeated == is_committed
        assert_exactly_once(objects, "abc")
    assert outcomes == {False, True}


def test_a_repeat_with_other_rows_does_not_mix_them_with_the_first_attempts():
    for objects in killed_runs("b", "a"):
        run = drive(objects, "b", work=partial(tasks, [0, 11, 12, 13]))
        assert published(objects) == RUNS["a"] + ([6, 7, 8] if run.repeated else [11, 12, 13])


def test_drivers_that_overlap_stall_and_die_lose_no_row_and_repeat_none():
    gave_way = 0
    for seed in range(SEEDS):
        generator, objects, visible = random.Random(seed), {}, []

        def program(name, step, objects=objects):
            nonlocal gave_way
            try:
                drive(objects, name, step)
            except everbloom.LockedError:
                gave_way += 1
            else:
                assert set(RUNS[name]) <= set(published(objects))

        def rows_only_appear(objects=objects, visible=visible):
            now = published(objects)
            assert set(visible) <= set(now) and len(set(now)) == len(now)
            visible[:] = now

        names = generator.choices("abc", k=5)
        interleave([partial(program, name) for name in names], generator, rows_only_appear)
        for name in "abc":
            drive(objects, name)
        rows_only_appear()
        assert_exactly_once(objects, "abc")
    assert gave_way > SEEDS


def lease_on(objects, step=lambda: None):
    lease = Lease(State(Folder(Client(objects, step), "bucket/state")))
    return lease, lease.take_over(Claim("bucket/out"))


def test_no_commit_succeeds_once_a_later_driver_has_read_the_manifest():
    objects = {}
    lease, empty = lease_on(objects)
    lease_on(objects)
    with pytest.raises(everbloom.LockedError):
        lease.commit(empty)


def test_a_driver_gives_way_even_if_its_listing_misses_every_later_claim():
    objects, meanwhile = {}, []
    run_with_no_rows = partial(drive, objects, work=lambda _job: [])
    lease, _ = lease_on(objects, lambda: meanwhile and run_with_no_rows(meanwhile.pop()))
    meanwhile += "ab"
    with pytest.raises(everbloom.LockedError):
        lease.check()


def test_a_driver_that_others_keep_overtaking_fails_only_by_giving_way():
    for undisturbed in range(0, 90, 2):
        objects, steps = {}, count()

        def step(objects=objects, steps=steps, undisturbed=undisturbed):
            if (number := next(steps)) >= undisturbed:
                drive(objects, str(number), work=lambda _job: [])

        with suppress(everbloom.LockedError):
            drive(objects, "a", step)
        drive(objects, "a")
        assert_exactly_once(objects, "a")


def test_a_manifest_that_was_read_is_not_outranked_by_a_stale_drivers():
    objects = {}
    drive(objects, "a")
    stale, _ = lease_on(objects)
    _, relied_on = lease_on(objects)
    with pytest.raises(everbloom.LockedError):
        stale.commit(Manifest())
    assert lease_on(objects)[1] == relied_on != Manifest()


def test_a_later_run_makes_an_earlier_one_give_way():
    objects = {}

    def slow(job):
        drive(objects, "b")
        return tasks(RUNS["a"], job)

    with pytest.raises(everbloom.LockedError, match="another run has started"):
        drive(objects, "a", work=slow)
    assert_exactly_once(objects, "b")
    drive(objects, "a")
    assert_exactly_once(objects, "ab")


def test_a_repeat_or_a_mistake_changes_nothing_and_does_not_stop_a_run():
    objects = {}
    first = drive(objects, "a")
    drive(objects, "b")

    def meanwhile(job):
        before = dict(objects)
        assert vars(drive(objects, "a", work=pytest.fail)) == vars(first) | {"repeated": True}
        with pytest.raises(everbloom.MismatchError, match="needs another name"):
            drive(objects, "a", output="bucket/elsewhere")
        with pytest.raises(everbloom.MismatchError, match="shards=3.*shards=4"):
            drive(objects, "c", parameters=PARAMETERS | {"shards": 4})
        assert objects == before
        return tasks(RUNS["c"], job)

    drive(objects, "c", work=meanwhile)
    assert_exactly_once(objects, "abc")


@pytest.mark.parametrize(
    "change",
    [
        {"key": ["name"]},
        {"error_rate": 1e-6},
        {"capacity": 5},
        {"growth": 4},
        {"tightening": 0.5},
        {"ignore_case": True},
    ],
)
def test_the_first_run_fixes_the_parameters(change):
    objects = {}
    drive(objects, "a")
    with pytest.raises(everbloom.MismatchError, match=next(iter(change))):
        drive(objects, "b", parameters=PARAMETERS | change)
    drive(objects, "b", parameters={"key": ["id"]})
    drive(objects, "c", parameters=PARAMETERS | {"capacity": 3_000_000, "ignore_case": False})
    assert_exactly_once(objects, "abc")


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("a", {"parameters": {"key": ["id"]}}, everbloom.NotFoundError),
        ("a", {"parameters": PARAMETERS | {"error_rate": 2}}, everbloom.InvalidArgumentError),
        ("a", {"parameters": PARAMETERS | {"shards": 0}}, everbloom.InvalidArgumentError),
        ("a", {"parameters": PARAMETERS | {"capacity": 0}}, everbloom.InvalidArgumentError),
        ("a", {"output": "bucket/state/out"}, everbloom.InvalidArgumentError),
        ("a", {"output": "file:///out"}, everbloom.InvalidArgumentError),
        ("", {}, everbloom.InvalidArgumentError),
        ("x" * 300, {}, everbloom.InvalidArgumentError),
    ],
)
def test_bad_arguments_make_nothing(name, options, error):
    objects = {}
    with pytest.raises(error):
        drive(objects, name, work=pytest.fail, **options)
    assert objects == {}


def test_a_failed_job_leaves_no_files_and_fixes_no_parameters():
    objects = {}

    def failing(job):
        tasks(RUNS["a"], job)
        raise RuntimeError("the job failed")

    with pytest.raises(RuntimeError):
        drive(objects, "a", work=failing, parameters=PARAMETERS | {"shards": 5})
    assert under(objects, "out") == under(objects, "state/shards") == []
    drive(objects, "a")
    assert_exactly_once(objects, "a")


def test_only_reported_attempts_count_and_one_shard_has_one():
    objects = {}
    with pytest.raises(everbloom.InvalidArgumentError, match="two tasks"):
        drive(objects, "a", work=lambda job: tasks([0], job) + tasks([3], job))
    drive(objects, "a", work=lambda job: tasks([11, 12], job) and tasks(RUNS["a"], job))
    assert_exactly_once(objects, "a")
    assert_tidy(objects)


@pytest.mark.parametrize("ending", [".tar", ".staged"])
def test_a_run_whose_files_have_vanished_is_not_committed(ending):
    objects = {}

    def losing(job):
        reports = tasks(RUNS["a"], job)
        del objects[next(path for path in objects if path.endswith(ending))]
        return reports

    with pytest.raises(everbloom.DamagedError):
        drive(objects, "a", work=losing)
    assert manifest(objects).run is None


def test_untouched_shards_carry_over():
    objects = {}
    drive(objects, "a")
    before = manifest(objects).shards
    drive(objects, "c")
    assert [name in before for name in manifest(objects).shards] == [False, False, True]


def test_emptying_a_killed_runs_output_before_the_repeat_loses_nothing():
    undone = 0
    for objects in killed_runs("b", "a"):
        if manifest(objects).unpublished:
            undone += 1
            for path in under(objects, "out/b"):
                if path.endswith((".parquet", ".staged")) and "part-00000" in path:
                    del objects[path]
            with pytest.raises(everbloom.DamagedError, match="1 of its 3 files"):
                drive(objects, "b")
            for path in under(objects, "out/b"):
                del objects[path]
            with pytest.raises(everbloom.DamagedError, match="repeat that run"):
                drive(objects, "c")
            assert not drive(objects, "b").repeated
            assert_exactly_once(objects, "ab")
            assert_tidy(objects)
    assert undone > 5


@pytest.mark.parametrize("between", [[], ["c"]])
def test_a_repeat_after_the_output_is_emptied_writes_the_rows_or_raises(between):
    outcomes = set()
    for objects in killed_runs("b", "a"):
        for name in between:
            drive(objects, name)
        for path in under(objects, "out/b"):
            del objects[path]
        try:
            outcomes.add(drive(objects, "b").repeated)
            assert_exactly_once(objects, ["a", "b", *between])
        except everbloom.DamagedError as error:
            outcomes.add("no longer in" in str(error) and "raised")
            assert not under(objects, "out/b")
    assert outcomes == {False, "raised"}


def test_other_peoples_files_are_never_deleted():
    objects = {}
    drive(objects, "a")
    folders = ["state", "state/claims", "state/manifests", "state/runs", "state/shards", "out/b"]
    names = ["notes.txt", "0.json", "0.tar", "0.draft", "_everbloom-0/_OPEN", "part-00000-0.snappy"]
    theirs = {f"bucket/{folder}/{name}": b"theirs" for folder in folders for name in names}

    def work(job):
        theirs[job.staging.folder.path_of("notes.txt")] = b"theirs"
        objects.update(theirs)
        return tasks(RUNS["b"], job)

    drive(objects, "b", work=work)
    drive(objects, "c")
    assert theirs.items() <= objects.items()

    with pytest.raises(everbloom.NotAStoreError):
        drive({"bucket/state/notes.txt": b""}, "a")


def test_an_earlier_output_that_is_out_of_reach_does_not_stop_a_run(monkeypatch, caplog):
    objects = {}
    drive(objects, "a")
    list_files = Client._children

    def refusing(client, folder):
        if folder.startswith("bucket/out/a"):
            raise PermissionError(folder)
        return list_files(client, folder)

    monkeypatch.setattr(Client, "_children", refusing)
    drive(objects, "b")
    assert "bucket/out/a" in caplog.text
    assert_exactly_once(objects, "ab")


@pytest.mark.parametrize(
    ("folder", "damage"),
    [
        ("manifests", None),
        ("manifests", lambda contents: contents[:-9]),
        ("manifests", lambda contents: contents.replace(b'"shards": 3', b'"shards": 2')),
        ("shards", None),
    ],
)
def test_a_damaged_state_is_an_error_and_is_left_alone(folder, damage):
    objects = {}
    drive(objects, "a")
    path = under(objects, f"state/{folder}")[0]
    contents = objects.pop(path)
    if damage:
        objects[path] = damage(contents)
    before = dict(objects)
    with pytest.raises(everbloom.DamagedError):
        drive(objects, "b")
    assert before.items() <= objects.items()
    objects[path] = contents
    drive(objects, "b")
    assert_exactly_once(objects, "ab")
