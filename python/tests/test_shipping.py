"""Export, import and merge."""

import gzip
import io
import tarfile

import pytest

import everbloom


def test_parts_merge_and_travel_as_one_file(seen, tmp_path):
    seen.insert("left")
    assert everbloom.create_like(seen.path, tmp_path / "right").keys == 0
    with everbloom.Writer(tmp_path / "right") as right:
        right.insert("right")
    parts = (part for part in [seen.path, str(tmp_path / "right")])
    merged = everbloom.merge(parts, tmp_path / "both")
    assert merged.keys == 2

    assert everbloom.export_store(tmp_path / "both", tmp_path / "both.tar") == merged
    with tarfile.open(tmp_path / "both.tar") as archive:
        assert archive.getnames() == ["MANIFEST", "BOOKMARK", "0000.filter"]
    assert everbloom.import_store(tmp_path / "both.tar", tmp_path / "copy") == merged

    with gzip.open(tmp_path / "both.tar.gz", "wb") as file:
        everbloom.export_store(tmp_path / "both", file)
    with gzip.open(tmp_path / "both.tar.gz") as file:
        everbloom.import_store(file, tmp_path / "copy", replace=True)
    found = everbloom.Reader(tmp_path / "copy").contains_batch(["left", "right", "other"])
    assert list(found) == [True, True, False]


def test_one_path_is_not_taken_for_its_letters(seen, tmp_path):
    with pytest.raises(TypeError, match="list of paths"):
        everbloom.merge(str(seen.path), tmp_path / "both")


class Trickle(io.RawIOBase):
    """Takes a little at a time, as a socket does."""

    def __init__(self, most):
        self.taken, self.most = bytearray(), most

    def write(self, data):
        self.taken += data[: self.most]
        return min(len(data), self.most) or None


def test_a_raw_file_gets_every_byte_or_an_error(seen):
    seen.close()
    whole, trickle = io.BytesIO(), Trickle(100)
    everbloom.export_store(seen.path, whole)
    everbloom.export_store(seen.path, trickle)
    assert trickle.taken == whole.getvalue()
    with pytest.raises(TypeError, match="blocking"):
        everbloom.export_store(seen.path, Trickle(0))


def test_a_files_own_exception_comes_through_and_nothing_is_left(seen, tmp_path):
    whole = io.BytesIO()
    everbloom.export_store(seen.path, whole)
    cut = gzip.open(io.BytesIO(gzip.compress(whole.getvalue())[:-4]))  # noqa: SIM115
    for file, exception in [
        (cut, EOFError),
        (io.StringIO("text"), TypeError),
        (io.BytesIO(whole.getvalue()[:-1]), everbloom.DamagedError),
        (tmp_path / "missing.tar", FileNotFoundError),
    ]:
        with pytest.raises(exception):
            everbloom.import_store(file, tmp_path / "copy")
    assert list(tmp_path.iterdir()) == [seen.path]
