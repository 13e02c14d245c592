"""Times `everbloom.spark` beside Spark's own ways to drop the rows whose key was seen before.

Of the new rows, a tenth have a key of the history, and a tenth repeat another new row's.
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import everbloom.spark
import numpy
import pyarrow
import pyarrow.compute
import pyarrow.parquet
from pyspark.sql import DataFrame, SparkSession

SHARDS = 16
ERROR_RATE = 1e-9
# The history comes in equal parts, and is timed with this many of them.
PARTS = [1, 2, 4]
FILES_A_PART = 8


def uuids(numbers: Any) -> Any:
    """A different UUID for each number, as text."""
    words = numpy.stack([2 * numbers, 2 * numbers + 1], axis=1).astype(numpy.uint64)
    for multiplier in 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        words *= numpy.uint64(multiplier)
        words ^= words >> numpy.uint64(31)
    digits = numpy.frombuffer(words.tobytes().hex().encode(), numpy.uint8).reshape(
        -1, 32
    )
    text = numpy.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    buffers = [None, pyarrow.py_buffer(text.tobytes())]
    return pyarrow.Array.from_buffers(pyarrow.binary(36), len(text), buffers).cast(
        "string"
    )


class Data:
    """The inputs. Each is made when it is first needed, and kept."""

    def __init__(self, spark: SparkSession, home: Path, keys: int) -> None:
        self.spark, self.home = spark, home / str(keys)
        self.part_keys, self.new_rows = keys // PARTS[-1], keys // 10
        self.home.mkdir(parents=True, exist_ok=True)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path, mark = self.home / name, self.home / f"{name}.made"
        if not mark.exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir()
            make(path)
            mark.touch()
        return path

    def write_part(self, part: int, path: Path) -> None:
        numbers = numpy.arange(part * self.part_keys, (part + 1) * self.part_keys)
        for file, some in enumerate(numpy.array_split(numbers, FILES_A_PART)):
            table = pyarrow.table({"id": uuids(some)})
            pyarrow.parquet.write_table(table, path / f"{file}.parquet")

    def fresh_numbers(self) -> Any:
        return 10**12 + numpy.arange(self.new_rows - 2 * (self.new_rows // 10))

    def write_new(self, path: Path) -> None:
        random, tenth = numpy.random.default_rng(1), self.new_rows // 10
        fresh = self.fresh_numbers()
        old = random.integers(self.part_keys, size=tenth)
        numbers = random.permutation(
            numpy.concatenate([fresh, old, random.choice(fresh, tenth)])
        )
        for file, some in enumerate(numpy.array_split(numbers, FILES_A_PART)):
            times = 1_735_689_600_000_000 + random.integers(
                86_400_000_000, size=len(some)
            )
            columns = {
                "id": uuids(some),
                "time": pyarrow.array(times, pyarrow.timestamp("us", "UTC")),
                "customer": random.integers(1_000_000, size=len(some)),
                "amount": random.random(len(some)),
            }
            pyarrow.parquet.write_table(
                pyarrow.table(columns), path / f"{file}.parquet"
            )

    def new(self) -> DataFrame:
        return self.spark.read.parquet(str(self.made("new", self.write_new)))

    def part(self, part: int) -> str:
        return str(self.made(f"part-{part}", partial(self.write_part, part)))

    def history(self, parts: int) -> DataFrame:
        return self.spark.read.parquet(*map(self.part, range(parts)))

    def bucketed_history(self, parts: int) -> DataFrame:
        one_file_a_bucket = self.history(parts).repartition(SHARDS, "id")
        path = self.made(
            f"bucketed-{parts}", partial(write_bucketed, one_file_a_bucket)
        )
        self.spark.sql("DROP TABLE IF EXISTS history")
        self.spark.sql(
            "CREATE TABLE history (id string) USING parquet "
            f"CLUSTERED BY (id) SORTED BY (id) INTO {SHARDS} BUCKETS LOCATION '{path}'"
        )
        return self.spark.table("history")

    def state(self, parts: int, capacity: int | None = None) -> Path:
        def make(path: Path) -> None:
            if parts > 1:
                link_tree(self.state(parts - 1, capacity), path)
            with tempfile.TemporaryDirectory(dir=self.home) as output:
                rows = self.spark.read.parquet(self.part(parts - 1))
                dedupe(rows, path, f"part {parts}", Path(output), capacity)

        return self.made(f"state-{parts}-{capacity}", make)


def link_tree(source: Path, destination: Path) -> None:
    """A state's files never change, so links are as good as a copy."""
    shutil.copytree(source, destination, copy_function=os.link, dirs_exist_ok=True)


def write_bucketed(rows: DataFrame, path: Path) -> None:
    writer = rows.write.bucketBy(SHARDS, "id").sortBy("id").option("path", str(path))
    writer.saveAsTable("written", mode="overwrite")
    rows.sparkSession.sql("DROP TABLE written")


def dedupe(
    rows: DataFrame, state: Path, run: str, output: Path, capacity: int | None = None
) -> None:
    everbloom.spark.dedupe(
        rows,
        key="id",
        state=state,
        output=output,
        run=run,
        error_rate=ERROR_RATE,
        shards=SHARDS,
        capacity=capacity,
    )


# A way gets ready, and gives the call that is timed, which writes to the path that it is given.
Timed = Callable[[Path], object]
Way = Callable[[Data, int, Path], Timed]


def ours(data: Data, parts: int, scratch: Path, capacity: int | None = None) -> Timed:
    link_tree(data.state(parts, capacity), scratch / "state")
    return partial(dedupe, data.new(), scratch / "state", "new")


def ours_with_room(data: Data, parts: int, scratch: Path) -> Timed:
    """A run copies a shard whole, full or not. So this shows the cost of a much longer history."""
    return ours(data, parts, scratch, capacity=10 * PARTS[-1] * data.part_keys)


def anti_join(hint: str | None, data: Data, parts: int, _scratch: Path) -> Timed:
    history = data.history(parts)
    new = data.new().dropDuplicates(["id"])
    kept = new.join(history.hint(hint) if hint else history, "id", "left_anti")
    return lambda output: kept.write.parquet(str(output))


def bucketed_join(hint: str | None, data: Data, parts: int, _scratch: Path) -> Timed:
    """One shuffle of the new rows serves all three steps. The output can be the next history."""
    history = data.bucketed_history(parts)
    new = data.new().repartition(SHARDS, "id").dropDuplicates(["id"])
    kept = new.join(history.hint(hint) if hint else history, "id", "left_anti")
    return partial(write_bucketed, kept)


def floor(data: Data, _parts: int, _scratch: Path) -> Timed:
    shuffled = data.new().repartition(SHARDS, "id")
    return lambda output: shuffled.write.parquet(str(output))


WAYS: dict[str, tuple[Way, list[int]]] = {
    "everbloom": (ours, PARTS),
    "anti-join, plain": (partial(anti_join, None), PARTS),
    "anti-join, hash hint": (partial(anti_join, "shuffle_hash"), PARTS),
    "bucketed, plain": (partial(bucketed_join, None), PARTS[-1:]),
    "bucketed, hash hint": (partial(bucketed_join, "shuffle_hash"), PARTS[-1:]),
    "only shuffle and write": (floor, [0]),
    "everbloom, sized for ten times the keys": (ours_with_room, PARTS[:1]),
}


def check_keys(data: Data, output: Path) -> None:
    """Every way must keep each new key once, and no other."""
    expected = uuids(data.fresh_numbers())
    kept = pyarrow.parquet.read_table(output, columns=["id"])["id"]
    assert len(kept) == len(expected), (
        f"{len(kept)} rows were kept, and {len(expected)} are new"
    )
    assert pyarrow.compute.all(pyarrow.compute.is_in(expected, kept)).as_py()


def measure(way: Way, data: Data, parts: int, rounds: int) -> list[float]:
    """The seconds of each round. With no rounds, it only makes the inputs."""
    seconds = []
    for _ in range(max(rounds, 1)):
        with tempfile.TemporaryDirectory(dir=data.home) as scratch:
            timed, output = way(data, parts, Path(scratch)), Path(scratch, "output")
            if not rounds:
                break
            os.sync()
            start = time.perf_counter()
            timed(output)
            seconds.append(time.perf_counter() - start)
            if way is not floor:
                check_keys(data, output)
    return seconds


def report(spark: SparkSession, home: Path, settings: argparse.Namespace) -> None:
    data, warm_up = (
        Data(spark, home, settings.keys),
        Data(spark, home, settings.keys // 50),
    )
    print(f"Spark {spark.version}, {data.new_rows} new rows, {SHARDS} shards\n")
    print("| | keys of history | seconds | each round |\n|---|---|---|---|")
    for name, (way, sizes) in WAYS.items():
        cases = {f"{name} | {parts * data.part_keys}": parts for parts in sizes}
        chosen = [
            case
            for case in cases
            if any(word in case for word in settings.only or [""])
        ]
        if chosen:
            measure(way, warm_up, sizes[0], min(settings.rounds, 1))
        for case in chosen:
            if seconds := measure(way, data, cases[case], settings.rounds):
                rounds = ", ".join(f"{each:.1f}" for each in seconds)
                print(
                    f"| {case} | {statistics.median(seconds):.1f} | {rounds} |",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--keys", type=int, default=100_000_000, help="of the whole history"
    )
    parser.add_argument("--rounds", type=int, default=3, help="0 only makes the inputs")
    parser.add_argument(
        "--only", action="append", help="run only the rows that contain this"
    )
    parser.add_argument(
        "--home", type=Path, help="keep the inputs here, for later runs"
    )
    settings = parser.parse_args()
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as scratch:
        spark = (
            SparkSession.builder.master("local[*]")
            .config("spark.driver.memory", "8g")
            .config("spark.local.dir", scratch)
            .config("spark.sql.warehouse.dir", f"{scratch}/warehouse")
            .config("spark.ui.enabled", False)
            .config("spark.ui.showConsoleProgress", False)
            .getOrCreate()
        )
        with spark:
            report(spark, (settings.home or Path(scratch)).absolute(), settings)


if __name__ == "__main__":
    main()
