"""PyArrow's real S3 client, and a server for it that runs on 127.0.0.1."""

import os
import urllib.parse

import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from pyarrow import fs
from test_spark import spark  # noqa: F401

from everbloom.spark import _folder, dedupe

# The JVM and its Python workers inherit these, so that no client looks anywhere else.
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    NO_PROXY="127.0.0.1",
    no_proxy="127.0.0.1",
)


@pytest.fixture
def address():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    host, port = server.get_host_and_port()
    yield {"endpoint_override": f"{host}:{port}", "scheme": "http", "region": "us-east-1"}
    server.stop()


def test_runs_in_a_bucket_of_which_one_fails_as_it_publishes(spark, address, monkeypatch):  # noqa: F811
    s3 = fs.S3FileSystem(**address, allow_bucket_creation=True)
    s3.create_dir("bucket")
    query = urllib.parse.urlencode(address)
    options = {"key": "id", "error_rate": 1e-12, "shards": 3, "capacity": 1000}

    def by_uri(rows, name):
        state, output = f"s3://bucket/state?{query}", f"s3://bucket/out/{name}?{query}"
        return dedupe(rows, state=state, output=output, run=name, **options)

    def by_path(rows, name):
        places = {"state": "bucket/state", "output": f"bucket/out/{name}", "filesystem": s3}
        return dedupe(rows, run=name, **places, **options)

    move = _folder.Folder.move

    def failing(source, name, folder, new_name):
        if new_name.startswith("part-00001"):
            raise ConnectionError
        move(source, name, folder, new_name)

    assert by_path(spark.range(0, 5000), "a").rows_written == 5000
    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(_folder.Folder, "move", failing)
        by_uri(spark.range(3000, 8000), "b")
    assert by_path(spark.range(6000, 9000), "c").rows_written == 1000
    assert by_uri(spark.range(3000, 8000), "b").repeated

    assert sorted(pq.read_table("bucket/out", filesystem=s3)["id"].to_pylist()) == [*range(9000)]
    paths = [entry.path for entry in s3.get_file_info(fs.FileSelector("bucket", recursive=True))]
    assert sum(path.endswith(".tar") for path in paths) == 3
    assert not [path for path in paths if "_everbloom" in path]
