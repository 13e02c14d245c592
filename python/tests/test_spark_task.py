"""Real tasks, stores and Parquet files, with no JVM."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import Queue
from threading import Event

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import PATIENCE
from pyarrow import fs
from spark_bucket import Client

import everbloom
from everbloom.spark import _driver, _parquet
from everbloom.spark._task import run_task

SCHEMA = pa.schema({"id": pa.int64()})


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Spark's local directory, which a task must leave empty however it ends."""
    directory = tmp_path / "scratch"
    directory.mkdir()
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(directory))
    monkeypatch.chdir(tmp_path)
    yield directory
    assert list(directory.iterdir()) == []


def batch(keys):
    keys = list(keys)
    return pa.record_batch({"id": keys, "shard": [(key or 0) % 2 for key in keys]})


def task(*batches):
    return lambda job: run_task(job, 0, map(batch, batches))


def drive(name, tasks, state="state", output=None, filesystem=None):
    parameters = {"key": ["id"], "error_rate": 1e-12, "shards": 2, "capacity": 1000}
    places = {"state": state, "output": output or name, "filesystem": filesystem}
    return _driver.drive(tasks, SCHEMA, run=name, parameters=parameters, **places)


def ids(path):
    return sorted(pq.read_table(path)["id"].to_pylist())


def test_a_task_may_get_several_shards_or_none():
    def tasks(job):
        job = pickle.loads(pickle.dumps(job))
        return task()(job) + task([1, 2, 3, 2], [4], [], [1, 5])(job)

    run = drive("a", tasks)
    assert (run.rows_read, run.rows_written, ids("a")) == (7, 5, [1, 2, 3, 4, 5])
    assert drive("b", task([5, 6])).rows_written == 1
    assert ids("b") == [6]


def test_a_retry_does_not_find_the_keys_of_its_first_attempt(tmp_path):
    drive("a", task([1, 2]))
    attempt = task([1, 2, 3, 4])
    run = drive("b", lambda job: attempt(job) and attempt(job))
    assert ids("b") == [3, 4]
    assert {path.name for path in (tmp_path / "b").iterdir()} == {"_SUCCESS", *run.files}
    assert len(list((tmp_path / "state/shards").iterdir())) == 2


def test_a_run_with_nothing_new_writes_its_columns_and_no_shard(tmp_path):
    drive("a", task([1, 2]))
    shards = set((tmp_path / "state/shards").iterdir())
    drive("b", task([1, 2]))
    assert pq.read_table("b") == SCHEMA.empty_table()
    assert set((tmp_path / "state/shards").iterdir()) == shards


def test_an_attempt_that_outlives_its_run_leaves_nothing():
    objects, committed, jobs, has_begun = {}, {}, Queue(), Event()

    def tasks(job):
        jobs.put(job)
        assert has_begun.wait(PATIENCE)
        return task([1, 2])(job)

    def slow_batches():
        yield batch([1, 2])
        has_begun.set()
        running.result(PATIENCE)
        committed.update(objects)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(drive, "a", tasks, "bucket/state", "bucket/out", Client(objects))
        job = jobs.get(timeout=PATIENCE)
        for batches in slow_batches(), [batch([1, 2])]:
            with pytest.raises(everbloom.LockedError, match="run is over"):
                run_task(job, 0, batches)
            assert objects == committed


def test_rows_leave_memory_as_they_come_and_files_are_kept_small(monkeypatch):
    monkeypatch.setattr(_parquet, "ROW_GROUP_BYTES", 16_000)
    monkeypatch.setattr(_parquet, "FILE_BYTES", 48_000)
    batches = [range(start, start + 2000, 2) for start in range(0, 20_000, 2000)]
    run = drive("a", task(*batches))
    groups = [pq.read_metadata(f"a/{file}").num_row_groups for file in run.files]
    assert groups == [3, 2]
    assert ids("a") == list(range(0, 20_000, 2))


def test_a_null_key_commits_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(_parquet, "ROW_GROUP_BYTES", 1)
    with pytest.raises(everbloom.WrongTypeError, match="id is null"):
        drive("a", task([1, 2], [3, None]))
    assert list((tmp_path / "a").iterdir()) == []
    assert drive("a", task([1, 2, 3])).rows_written == 3


@pytest.mark.parametrize("damage", ["swapped", "cut", "flipped"])
def test_a_damaged_shard_is_an_error_and_never_an_answer(tmp_path, damage):
    drive("a", task([1, 2]))
    even, odd = sorted((tmp_path / "state/shards").iterdir())
    contents = even.read_bytes()
    last = len(contents.rstrip(b"\0")) - 1
    damaged = {
        "swapped": odd.read_bytes(),
        "cut": contents[:last],
        "flipped": contents[:last] + b"\0" + contents[last + 1 :],
    }
    even.write_bytes(damaged[damage])
    with pytest.raises(everbloom.DamagedError, match=even.name):
        drive("b", task([2]))


def test_a_secret_in_the_outputs_uri_is_not_recorded(tmp_path):
    for output in "file://user:secret@/out", "file:///out?sig=secret":
        with pytest.raises(everbloom.InvalidArgumentError, match="has a secret"):
            drive("a", pytest.fail, output=output)
    assert not (tmp_path / "state").exists()


def test_uris_paths_and_subtrees_name_the_same_places(tmp_path):
    root = tmp_path / "a b%20?"
    run = partial(drive, "2025-01-01T00:00+00:00/../x", task([1]))
    assert not run((root / "state").as_uri(), (root / "out").as_uri()).repeated
    assert run(f"{root.name}/state/", f"{root.name}/out/").repeated
    assert run("state", "out", fs.SubTreeFileSystem(str(root), fs.LocalFileSystem())).repeated
    assert ids(root / "out") == [1]
