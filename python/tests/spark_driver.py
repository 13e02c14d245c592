"""A driver for the cluster's tests, which does the runs in its argument, with their faults.

Run N has the keys from N * STRIDE up to that plus KEYS, each twice. It prints a line for each run.
Faults are named in files under `marks`, so that a test can see that they happened.
"""

import json
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import SparkSession

import everbloom
from everbloom.spark import _folder, _frame, dedupe

KEYS, STRIDE, SHARDS = 60_000, 40_000, 6
PATIENCE = 300


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_first_time(mark):
    try:
        mark.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def kill_executor():
    """This process was forked by a Python daemon, which the executor started."""
    executor = int(Path(f"/proc/{os.getppid()}/stat").read_text().split()[3])
    assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
    os.kill(executor, signal.SIGKILL)


def faulty_task(fault, marks, driver, task, job, key_column, batches):
    shard = TaskContext.get().partitionId()
    is_hit = shard == 3 or fault == "fails"
    is_hit = is_hit and is_first_time(marks / f"{fault} {shard}")

    def stalling():
        yield from batches
        (marks / "stalled").touch()
        wait_until((marks / "go on").exists)

    try:
        outcome = list(
            task(job, key_column, stalling() if is_hit and fault == "stalls" else batches)
        )
    finally:
        if is_hit:
            (marks / f"{fault} ended").touch()
    # By now the attempt has written all its files.
    if is_hit and fault == "fails":
        raise RuntimeError("this attempt fails")
    if is_hit and fault == "loses its executor":
        kill_executor()
    if is_hit and fault == "loses its driver":
        os.kill(driver, signal.SIGKILL)
    if is_hit and fault.startswith("loses"):
        os.kill(os.getpid(), signal.SIGKILL)
    yield from outcome


def die_at(ending, is_after):
    """Kills this process at the first file that gets a name with this ending."""
    move = _folder.Folder.move

    def dying(source, name, folder, new_name):
        is_hit = folder.path_of(new_name).endswith(ending)
        if is_after or not is_hit:
            move(source, name, folder, new_name)
        if is_hit:
            os.kill(os.getpid(), signal.SIGKILL)

    _folder.Folder.move = dying


def main(master, home, options, runs):
    home, task = Path(home), _frame._task
    spark = SparkSession.builder.master(master).config(map=json.loads(options)).getOrCreate()
    for run in json.loads(runs):
        number, fault = run["number"], run.get("fault")
        _frame._task = task
        if fault:
            _frame._task = partial(faulty_task, fault, home / "marks", os.getpid(), task)
        if "dies" in run:
            die_at(*run["dies"])
        key = run.get("key", f"string({number * STRIDE} + id % {KEYS})")
        rows = spark.range(0, 2 * KEYS, numPartitions=4).selectExpr(f"{key} AS key", "id")
        try:
            done = dedupe(
                rows,
                key="key",
                state=home / "state",
                output=home / f"output/{number}",
                run=str(number),
                error_rate=1e-12,
                shards=SHARDS,
                capacity=30_000,
            )
            print("repeated" if done.repeated else "done", done.rows_written, flush=True)
        except everbloom.LockedError:
            print("gave way", flush=True)
        if run.get("then releases"):
            (home / "marks/go on").touch()
            wait_until((home / "marks/stalls ended").exists)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
