"""Failures on a standalone cluster: a master and two workers, all on 127.0.0.1."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest
import spark_driver
from spark_driver import KEYS, PATIENCE, SHARDS, STRIDE, wait_until

import everbloom

SPARK = Path(pyspark.__file__).parent
# Spark speculates only on another host, and tells hosts apart by name.
HOSTS = ["127.0.0.1", "localhost"]
QUICK_START = "-XX:TieredStopAtLevel=1"
ENVIRONMENT = os.environ | {
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_HOME": str(SPARK),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_START} -Dspark.master.rest.enabled=false",
}
OPTIONS = {
    "spark.cores.max": 2,
    "spark.driver.extraJavaOptions": QUICK_START,
    "spark.driver.host": "127.0.0.1",
    "spark.executor.cores": 1,
    "spark.executor.extraJavaOptions": QUICK_START,
    "spark.executor.memory": "512m",
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.ui.enabled": False,
}


@contextmanager
def process(command, log, environment=None, **options):
    """Whatever it starts is in its process group, and ends with it."""
    with open(log, "a") as errors:
        child = subprocess.Popen(
            command,
            env=ENVIRONMENT | (environment or {}),
            start_new_session=True,
            **{"stdout": errors, "stderr": errors} | options,
        )
    with child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("cluster")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    master, log = f"spark://127.0.0.1:{port}", home / "log"
    # spark.ui.enabled is only for drivers, so these pages take any free port of 127.0.0.1.
    start = [SPARK / "bin/spark-class"]
    with ExitStack() as processes:
        command = [*start, "org.apache.spark.deploy.master.Master", "--webui-port", "0"]
        command += ["--host", "127.0.0.1", "--port", str(port)]
        processes.enter_context(process(command, log))
        wait_until(lambda: "ALIVE" in log.read_text())
        for host in HOSTS:
            command = [*start, "org.apache.spark.deploy.worker.Worker", "--webui-port", "0"]
            command += ["--host", host, "--cores", "2", "--memory", "2g"]
            command += ["--work-dir", home / host, master]
            local = {"SPARK_LOCAL_DIRS": str(home / "local")}
            processes.enter_context(process(command, log, local))
        wait_until(lambda: log.read_text().count("Successfully registered") == len(HOSTS))
        yield master
        # Spark removes those of killed tasks when their application ends.
        wait_until(lambda: not list(home.glob("local/**/everbloom-*")))


@pytest.fixture
def driver(cluster, tmp_path):
    (tmp_path / "marks").mkdir()

    def start(*runs, options=None):
        arguments = [json.dumps(OPTIONS | (options or {})), json.dumps(runs)]
        command = [sys.executable, spark_driver.__file__, cluster, tmp_path, *arguments]
        local = {"SPARK_LOCAL_DIRS": str(tmp_path / "local")}
        return process(command, tmp_path / "log", local, stdout=subprocess.PIPE, text=True)

    return start


def printed(started, status=0):
    with started as child:
        assert child.wait(PATIENCE) == status
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        return child.stdout.read().splitlines()


def marks(home):
    return {mark.name for mark in (home / "marks").iterdir()}


def written(home):
    """What a reader finds that looks into hidden folders too."""
    files = (home / "output").rglob("*.parquet")
    return [key for file in files for key in pq.read_table(file)["key"].to_pylist()]


def assert_output_is_the_state(home):
    keys, found = written(home), []
    [manifest] = (home / "state/manifests").iterdir()
    shards = json.loads(manifest.read_text())["shards"]
    for file in shards:
        everbloom.import_store(home / "state/shards" / file, home / "copy", replace=True)
        with everbloom.Reader(home / "copy") as seen:
            found += [
                key for key, is_in in zip(keys, seen.contains_batch(keys), strict=True) if is_in
            ]
            assert len(seen) == sum(seen.contains_batch(keys))
    assert sorted(found) == sorted(set(keys)) == sorted(keys)
    assert len(list((home / "state/shards").iterdir())) == SHARDS
    assert not list((home / "output").rglob("_everbloom*"))


def assert_exactly_once(home, runs):
    assert sorted(map(int, written(home))) == list(range((runs - 1) * STRIDE + KEYS))
    assert_output_is_the_state(home)


def test_retried_tasks_killed_tasks_and_lost_executors(driver, tmp_path):
    faults = ["fails", "loses its worker", "loses its executor"]
    runs = [{"number": number + 1, "fault": fault} for number, fault in enumerate(faults)]
    lines = printed(driver({"number": 0}, *runs, {"number": 0}))
    assert lines == [f"done {KEYS}", *[f"done {STRIDE}"] * 3, f"repeated {KEYS}"]
    assert {f"{fault} ended" for fault in faults} <= marks(tmp_path)
    assert "Lost executor" in (tmp_path / "log").read_text()
    assert_exactly_once(tmp_path, 4)


def test_keys_that_change_when_a_lost_executors_rows_are_made_again(driver, tmp_path):
    key = "reflect('java.util.UUID', 'randomUUID')"
    run = {"number": 1, "key": key, "fault": "loses its executor"}
    with driver({"number": 0}, run) as child:
        # Spark may refuse to mix the two versions, and then the repeat does the run.
        child.wait(PATIENCE)
    printed(driver({"number": 1, "key": key}))
    assert "loses its executor ended" in marks(tmp_path)
    assert sorted(pq.read_table(tmp_path / "output/1")["id"].to_pylist()) == [*range(2 * KEYS)]
    assert_output_is_the_state(tmp_path)


def test_a_speculated_task_whose_first_attempt_ends_after_the_run(driver, tmp_path):
    options = {
        "spark.speculation": True,
        "spark.speculation.quantile": 0.5,
        "spark.speculation.multiplier": 1.5,
        "spark.speculation.efficiency.enabled": False,
        "spark.python.task.killTimeout": f"{PATIENCE}s",
    }
    stalling = {"number": 1, "fault": "stalls", "then releases": True}
    lines = printed(driver({"number": 0}, stalling, options=options))
    assert lines == [f"done {KEYS}", f"done {STRIDE}"]
    assert {"stalled", "stalls ended"} <= marks(tmp_path)
    assert_exactly_once(tmp_path, 2)


def test_a_driver_killed_at_each_step(driver, tmp_path):
    # Each step, and whether the run is committed by then.
    steps = [
        ({"fault": "loses its driver"}, False),
        ({"dies": ["-1.json", False]}, False),
        ({"dies": ["-1.json", True]}, True),
        ({"dies": [".parquet", True]}, True),
        ({"dies": ["-2.json", True]}, True),
        ({"dies": ["runs/6.json", False]}, True),
    ]
    expected = f"done {KEYS}"
    for number, (step, is_committed) in enumerate(steps, 1):
        started = driver({"number": number - 1}, {"number": number} | step)
        assert printed(started, -signal.SIGKILL) == [expected]
        keys = written(tmp_path)
        assert len(keys) == len(set(keys))
        assert is_committed or len(keys) == (number - 1) * STRIDE + KEYS
        expected = f"{'repeated' if is_committed else 'done'} {STRIDE}"
    # This time it is the next run that finishes the killed one.
    assert printed(driver({"number": 7}, {"number": 6})) == [f"done {STRIDE}", expected]
    assert_exactly_once(tmp_path, 8)


def test_a_second_driver_at_the_same_time(driver, tmp_path):
    with driver({"number": 0, "fault": "stalls"}, {"number": 0}) as first:
        wait_until(lambda: "stalled" in marks(tmp_path))
        assert printed(driver({"number": 1, "then releases": True})) == [f"done {KEYS}"]
        assert first.communicate(timeout=PATIENCE)[0].splitlines() == ["gave way", f"done {STRIDE}"]
    assert_exactly_once(tmp_path, 2)
