"""Dedupes days of CSV and JSON Lines exports through failures, kills and retries.

Each day's output must be, byte for byte, the records that Python's `csv` and `json` modules and a
`set` find to be new. It needs `everbloom`, gzip, zstd, xz and bzip2 on the PATH.
"""

from __future__ import annotations

import argparse
import csv
import filecmp
import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

# Five ways to pack and four to run have no common factor, so twenty days try every pair.
DAYS = 20
PACKERS = [["cat"], ["gzip", "-1"], ["zstd", "-1"], ["xz", "-0"], ["bzip2", "-1"]]

AWKWARD = [
    "",
    "",
    "",
    " ",
    "Austin, TX",
    "a;b\tc",
    'the "best" one',
    '"',
    "two\nlines",
    "two\r\nlines\n\n",
    "back\\slash\\",
    '{"file": {"path": "decoy"}}',
    "Zo\u00eb \u6771\u4eac \U0001f33c \u2028",
]

# A record's key, or None if it has none, and its text. A header comes first, with the key HEADER.
Record = tuple[str | None, str]
HEADER = "\0header"


@dataclass
class Row:
    """One row of an export. Its path is the key, and is empty if the row has none."""

    path: str
    remark: str
    size: int


def rows_of(day: int, paths: list[str], rng: random.Random) -> Iterator[Row]:
    """The day's share of the paths, mixed with repeats from this day and from earlier ones."""
    for index in range(len(paths) * day // DAYS, len(paths) * (day + 1) // DAYS):
        for chosen in [index, rng.randint(0, index)][: 1 + (rng.random() < 0.3)]:
            # A path always gets the same ending, so that its repeats match.
            path = paths[chosen] + AWKWARD[chosen % len(AWKWARD)]
            yield Row(path, rng.choice(AWKWARD), rng.getrandbits(20))
        if rng.random() < 0.002:
            yield Row("", rng.choice(AWKWARD), index)


def write_csv(file: TextIO, rows: Iterable[Row], rng: random.Random) -> None:
    writer = csv.writer(
        file,
        quoting=csv.QUOTE_ALL if rng.random() < 0.4 else csv.QUOTE_MINIMAL,
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    writer.writerow(["remark, if any", "path", "size"])
    writer.writerows((row.remark, row.path, row.size) for row in rows)


def read_csv(file: TextIO) -> Iterator[Record]:
    consumed: list[str] = []

    def lines() -> Iterator[str]:
        for line in file:
            consumed.append(line)
            yield line

    for number, fields in enumerate(csv.reader(lines(), strict=True)):
        yield (fields[1] or None) if number else HEADER, "".join(consumed)
        consumed.clear()


def write_json(file: TextIO, rows: Iterable[Row], rng: random.Random) -> None:
    separators = rng.choice([(",", ":"), (", ", ": ")])
    encoders = [
        json.JSONEncoder(ensure_ascii=escapes, separators=separators)
        for escapes in (False, True)
    ]
    line_end = rng.choice(["\n", "\r\n"])
    for row in rows:
        keyless: list[dict[str, object]] = [{}, {"path": None}, {"path": ""}]
        member = (
            {"size": row.size, "path": row.path} if row.path else rng.choice(keyless)
        )
        record = {"path": row.remark, "old": [{"file": {"path": 1}}], "file": member}
        file.write(encoders[row.size % 2].encode(record) + line_end)


def read_json(file: TextIO) -> Iterator[Record]:
    for line in file:
        yield json.loads(line)["file"].get("path") or None, line


@dataclass
class Format:
    name: str
    options: list[str]
    write: Callable[[TextIO, Iterable[Row], random.Random], None]
    read: Callable[[TextIO], Iterator[Record]]
    bad_record: bytes


FORMATS = [
    Format("csv", ["--column", "path"], write_csv, read_csv, b'x,"never closed,1\n'),
    Format(
        "jsonl",
        ["--json-field", "file.path"],
        write_json,
        read_json,
        b'{"file": {"pa\n',
    ),
]


def require(condition: bool, problem: object) -> None:
    if not condition:
        raise AssertionError(problem)


class Job:
    """One store, and the daily job that feeds it exports in one format."""

    def __init__(self, form: Format, directory: Path, seed: int) -> None:
        self.form = form
        self.rng = random.Random(seed)
        self.seen: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.store = directory / "store"
        self.plain = directory / "plain"
        self.export = directory / "export"
        self.broken = directory / "broken"
        self.expected = directory / "expected"
        self.output = directory / "output"
        # At this rate, the chance of even one false positive in ten million keys is 1e-5.
        parameters = ["--error-rate", "1e-12", "--capacity", "1k", "--seed", str(seed)]
        self.command = [
            "everbloom",
            "dedupe",
            str(self.store),
            *parameters,
            *form.options,
        ]

    def run_day(self, day: int, paths: list[str]) -> None:
        ways = [
            self.redirect,
            self.output_from_file,
            self.output_from_pipe,
            self.append_from_pipe,
        ]
        way = ways[day % len(ways)]
        # A retry that appends prints the records without a key again, so that way drops them.
        missing = (
            "drop"
            if way == self.append_from_pipe
            else self.rng.choice(["pass", "drop"])
        )
        self.make_export(day, paths)
        self.make_expected(missing)
        way([*self.command, "--missing", missing])
        case = f"{self.form.name}, day {day}, {way.__name__}"
        require(
            filecmp.cmp(self.output, self.expected, shallow=False),
            f"wrong output: {case}",
        )
        filecmp.clear_cache()
        self.output.unlink()
        require(
            not list(self.output.parent.glob(".*")), f"a temporary file is left: {case}"
        )

    def finish(self, paths: list[str]) -> None:
        """Checks that the store has every key that was printed."""
        with self.plain.open("w", encoding="utf-8", newline="") as file:
            file.writelines(key + "\0" for key in self.seen)
        absent = [
            "everbloom",
            "check",
            "-z",
            "-v",
            "-c",
            str(self.store),
            str(self.plain),
        ]
        answer = subprocess.run(absent, capture_output=True, check=False)
        require(answer.stdout == b"0\n", f"keys are missing from the store: {answer}")
        subprocess.run(
            ["everbloom", "verify", self.store], capture_output=True, check=True
        )
        figures = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        print(
            f"{self.form.name}: {len(paths):,} paths, {len(self.seen):,} keys, {figures}"
        )

    def make_export(self, day: int, paths: list[str]) -> None:
        """Writes the day's export, and a broken copy of it."""
        encoding = self.rng.choice(["utf-8", "utf-8-sig"])
        with self.plain.open("w", encoding=encoding, newline="") as file:
            self.form.write(file, rows_of(day, paths, self.rng), self.rng)
        packer = PACKERS[day % len(PACKERS)]
        with self.plain.open("rb") as plain:
            packed = subprocess.run(
                packer, stdin=plain, capture_output=True, check=True
            ).stdout
        self.export.write_bytes(packed)
        if packer == ["cat"]:
            self.broken.write_bytes(packed + self.form.bad_record)
        else:
            self.broken.write_bytes(
                packed[: int(len(packed) * self.rng.uniform(0.3, 0.99))]
            )

    def make_expected(self, missing: str) -> None:
        with (
            self.plain.open(encoding="utf-8-sig", newline="\n") as export,
            self.expected.open("w", encoding="utf-8", newline="") as expected,
        ):
            for key, text in self.form.read(export):
                if key == HEADER:
                    expected.write(text)
                    continue
                self.counts["rows read"] += 1
                if missing == "pass" if key is None else key not in self.seen:
                    expected.write(text)
                    self.counts["rows printed"] += 1
                if key is not None:
                    self.seen.add(key)

    def redirect(self, command: list[str]) -> None:
        for source, status in [(self.broken, 2), (self.export, 0)]:
            with self.output.open("wb") as output:
                self.expect(
                    status,
                    self.attempt([*command, str(source)], output=output.fileno()),
                )

    def append_from_pipe(self, command: list[str]) -> None:
        for source, status in [(self.broken, 2), (self.export, 0)]:
            with self.output.open("ab") as output:
                self.expect(status, self.attempt(command, source, output.fileno()))

    def output_from_file(self, command: list[str]) -> None:
        command = [*command, "--output", str(self.output)]
        self.survive(
            lambda source, limit: self.attempt([*command, str(source)], limit=limit)
        )

    def output_from_pipe(self, command: list[str]) -> None:
        command = [*command, "--output", str(self.output)]
        self.survive(lambda source, limit: self.attempt(command, source, limit=limit))

    def survive(self, attempt: Callable[[Path, float | None], tuple[int, str]]) -> None:
        """Fails once, is killed later and later until it gets through, and then runs once more."""
        start = time.monotonic()
        self.expect(2, attempt(self.broken, None))
        limit = (time.monotonic() - start) * self.rng.uniform(0.1, 0.5)
        require(not self.output.exists(), "a run that failed has left its output")
        while (outcome := attempt(self.export, limit))[0] == -9:
            self.counts["kills"] += 1
            self.counts["kills with the output in place"] += self.output.exists()
            limit *= self.rng.uniform(1.1, 1.5)
        self.expect(0, outcome)
        self.expect(0, attempt(self.export, None))

    def attempt(
        self,
        command: list[str],
        piped: Path | None = None,
        output: int | None = None,
        limit: float | None = None,
    ) -> tuple[int, str]:
        """Gives the status and the message of a run, which is killed after `limit` seconds."""
        with (
            subprocess.Popen(
                ["cat", piped or "/dev/null"], stdout=subprocess.PIPE
            ) as producer,
            subprocess.Popen(
                command,
                stdin=producer.stdout,
                stdout=output,
                stderr=subprocess.PIPE,
                text=True,
            ) as run,
        ):
            try:
                run.wait(limit)
            except subprocess.TimeoutExpired:
                run.kill()
            message = run.communicate()[1]
        return run.returncode, message

    def expect(self, status: int, outcome: tuple[int, str]) -> None:
        """A run that fails must say why, and one that succeeds must say nothing."""
        require(outcome[0] == status and bool(outcome[1]) == bool(status), outcome)
        self.counts["failures"] += status != 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, help="a file with a path on each line")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    paths = (
        arguments.paths.read_bytes().decode(errors="replace").rstrip("\n").split("\n")
    )
    for form in FORMATS:
        with tempfile.TemporaryDirectory() as directory:
            job = Job(form, Path(directory), arguments.seed)
            for day in range(DAYS):
                job.run_day(day, paths)
            job.finish(paths)


if __name__ == "__main__":
    main()
