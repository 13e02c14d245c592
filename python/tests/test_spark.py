"""`everbloom.spark` in one local JVM, and its page of the manual."""

import json
import os
import re
import zlib
from pathlib import Path

import pytest
from pyspark.sql import SparkSession, types
from pyspark.sql import functions as sql

import everbloom
from everbloom.spark import dedupe
from everbloom.spark._columns import _check_readable

SMALL = {"error_rate": 1e-12, "capacity": 1000}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = {
        # These short jobs gain nothing from the optimizing compiler.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.sql.session.timeZone": "Asia/Kolkata",
        "spark.ui.enabled": False,
    }
    with SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as session:
        yield session


@pytest.fixture
def run(tmp_path):
    def run(rows, name, key="id", **options):
        places = {"state": tmp_path / "state", "output": tmp_path / name}
        return dedupe(rows, key=key, run=name, **places, **SMALL | options)

    return run


def assert_a_service_finds(keys, home):
    """Each key is in the shard that the manual gives, and the shards have no others."""
    manifest = json.loads(max((home / "state/manifests").iterdir()).read_text())
    stores = {}
    for shard, file in enumerate(manifest["shards"]):
        if file:
            everbloom.import_store(home / "state/shards" / file, home / file)
            stores[shard] = everbloom.Reader(home / file)
    for key in keys:
        folded = key.lower() if manifest["parameters"]["ignore_case"] else key
        assert key in stores[zlib.crc32(folded) % len(manifest["shards"])]
    assert sum(map(len, stores.values())) == len(keys)


def values(spark, *rows):
    return spark.sql(f"VALUES {', '.join(f'({row})' for row in rows)}")


def test_integers_strings_and_bytes_are_the_packages_keys(spark, run, tmp_path):
    numbers = values(spark, -(2**63), -7, 0, 42, 42, 2**63 - 1).toDF("id")
    strings = values(spark, "'42'", "'042'", "''", "'é'", "'É'", "'-7'", "string(x'ff')").toDF("id")
    binary = values(spark, "x'3432'", "x'c3a9'", "x'ff'", "x'fe'", "x'00'").toDF("id")
    runs = [run(rows, str(n), shards=3) for n, rows in enumerate([numbers, strings, binary])]
    assert [(run.rows_read, run.rows_written) for run in runs] == [(6, 5), (7, 5), (5, 2)]
    texts = [-(2**63), -7, 0, 42, 2**63 - 1, "042", "", "é", "É"]
    assert_a_service_finds([str(t).encode() for t in texts] + [b"\xff", b"\xfe", b"\0"], tmp_path)


def test_keys_of_several_parts_and_either_case(spark, run, tmp_path):
    rows = [f"'{name}', {n}Y, x'ff'" for name in ("Ada", "aDA", "É", "é") for n in (1, 10, 100)]
    rows = values(spark, *rows).toDF("the.name", "n", "b")
    run(rows, "a", key=["n", "the.name", "b"], shards=3, ignore_case=True)
    keys = [
        f"{len(n)}:{n},{name},1:".encode() + b"\xff,"
        for name in ("3:ADA", "2:É", "2:é")
        for n in ("1", "10", "100")
    ]
    assert_a_service_finds(keys, tmp_path)


def test_columns_of_every_type_come_back_as_they_were(spark, run, tmp_path):
    columns = """
        true; 1Y; 1S; 1.5F; double('nan'); 1.25BD; 12345678901234567890.5BD;
        'é' COLLATE UTF8_LCASE; x'ff00'; null; date'1000-01-01';
        timestamp'1000-01-01 01:02:03.456789'; timestamp_ntz'2025-01-01 01:02:03';
        INTERVAL '3' DAY; INTERVAL '2' YEAR; parse_json('{"a": [1]}'); array(array(1, null));
        map('k', array(struct(1.5BD AS `a.b`, timestamp'2025-01-01', INTERVAL '5' MONTH)))
    """
    named = (f"if(id = 1, null, {value}) AS `c.{n}`" for n, value in enumerate(columns.split(";")))
    rows = spark.range(3).selectExpr("id", *named)
    run(rows, "a", shards=1)
    assert run(rows.limit(0), "empty").rows_read == 0

    def as_text(rows):
        return sorted(
            rows.select([sql.col(f"`{c}`").cast("string") for c in rows.columns]).collect()
        )

    written, empty = (spark.read.parquet(str(tmp_path / name)) for name in ("a", "empty"))
    assert written.dtypes == empty.dtypes == rows.dtypes
    assert as_text(written) == as_text(rows)


def test_bad_keys_are_errors_and_commit_nothing(spark, run, tmp_path):
    rows = values(spark, "1, 'a', 1.5D", "2, null, 1.5D").toDF("id", "name", "price")
    with pytest.raises(everbloom.WrongTypeError, match="'price' is of type double"):
        run(rows, "a", key="price")
    with pytest.raises(everbloom.InvalidArgumentError, match="'ID' is not among"):
        run(rows, "a", key="ID")
    with pytest.raises(everbloom.InvalidArgumentError, match="same name"):
        run(rows.select("id", "id"), "a")
    with pytest.raises(everbloom.InvalidArgumentError, match="same name"):
        run(rows.selectExpr("id", "array(struct(name, price AS NAME)) AS nested"), "a")
    with pytest.raises(everbloom.InvalidArgumentError, match="type time"):
        _check_readable(types.StructType().add("at", types.TimeType()), False)
    assert not (tmp_path / "state").exists()
    with pytest.raises(everbloom.WrongTypeError, match="id or name is null"):
        run(rows, "a", key=["id", "name"], shards=2)
    assert list((tmp_path / "a").iterdir()) == list((tmp_path / "state/shards").iterdir()) == []


def test_the_manuals_snippets_print_what_their_comments_say(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    manual = (Path(__file__).parents[2] / "docs/spark.md").read_text()
    snippets = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(snippets) == manual.count("```python") > 0
    for snippet in snippets:
        expected = re.findall(r"print\(.*\)  # (.*)", snippet)
        assert expected
        exec(snippet, {})  # noqa: S102
        assert capsys.readouterr().out.splitlines() == expected
