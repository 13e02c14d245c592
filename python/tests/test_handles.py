import copy
import datetime
import errno
import os
import pickle
import shutil
import threading

import pytest

import everbloom


def test_a_store_feels_like_a_set(seen):
    assert seen
    assert len(seen) == 0
    assert seen.add("a") is None
    assert seen.update(["a", "b"], {"c"}, range(2)) is None
    assert ("c" in seen, 1 in seen, "d" in seen, len(seen)) == (True, True, False, 5)
    with pytest.raises(TypeError, match="not iterable"):
        list(seen)


def test_appends_count_their_repeats(seen):
    seen.append("a")
    seen.append_batch(["a", "b"])
    assert (len(seen), seen.contains("b")) == (3, True)


def test_a_reader_follows_a_writer(seen, path):
    with everbloom.Reader(path) as reader:
        assert (bool(reader), reader.bookmark()) == (True, b"")
        seen.update(range(5000))
        seen.sync(bookmark=bytearray(b"offset 42"))
        seen.sync()
        assert (4999 in reader, 5000 in reader, len(reader)) == (True, False, 5000)
        assert reader.preview([1, "a", "a"]) == [False, True, False]
        assert reader.bookmark() == seen.bookmark() == b"offset 42"
        seen.sync(b"")
        assert reader.bookmark() == b""


def test_a_bad_bookmark_is_an_error(seen):
    seen.sync(b"x" * everbloom.MAX_BOOKMARK_BYTES)
    with pytest.raises(everbloom.InvalidArgumentError, match="4096"):
        seen.sync(b"x" * (everbloom.MAX_BOOKMARK_BYTES + 1))
    for bookmark in "text", 42:
        with pytest.raises(everbloom.WrongTypeError, match="a bookmark must be bytes"):
            seen.sync(bookmark)


def test_modes(path):
    for options in {}, {"mode": "open", "error_rate": 0.1}:
        with pytest.raises(FileNotFoundError, match="seen.bloom") as caught:
            everbloom.Writer(path, **options)
        assert caught.value.errno == errno.ENOENT
    everbloom.Writer(path, mode="create", error_rate=0.1).close()
    everbloom.Writer(path, mode="open").close()
    with pytest.raises(FileExistsError):
        everbloom.Writer(path, mode="create", error_rate=0.1)
    with pytest.raises(everbloom.MismatchError, match="0.1, not 0.2"):
        everbloom.Writer(path, error_rate=0.2)
    with pytest.raises(ValueError, match="mode must be"):
        everbloom.Writer(path, mode="w")


@pytest.mark.parametrize(
    "options",
    [
        {"capacity": 77, "growth": 3, "tightening": 0.6, "seed": 0, "max_size": 10**6},
        {"no_growth": True, "seed": 2**64 - 1},
    ],
)
def test_options_reach_the_store(path, options):
    everbloom.Writer(path, error_rate=0.25, single_host=True, **options).close()
    # None is not given, so it does not lift the cap.
    with everbloom.Writer(path, error_rate=None, max_size=None, wait=None) as seen:
        assert vars(seen.stats()).items() >= {"error_rate": 0.25, **options}.items()
        seen.set_max_size(None)
        assert seen.stats().max_size is None


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"capcity": 5}, TypeError, 'no option "capcity"'),
        ({"capcity": None}, TypeError, 'no option "capcity"'),
        ({"capacity": 1e6}, TypeError, "capacity cannot be 1000000.0"),
        ({"capacity": -1}, ValueError, "capacity cannot be -1"),
        ({"growth": 100}, ValueError, "growth must be from 1.5 to 16"),
        ({"no_growth": "yes"}, TypeError, "no_growth cannot be 'yes'"),
        ({"wait": -1}, ValueError, "wait cannot be -1"),
        ({"wait": float("nan")}, ValueError, "wait cannot be nan"),
        ({"max_log_size": 5}, ValueError, "log's size"),
    ],
)
def test_a_bad_option_is_named(path, options, error, message):
    with pytest.raises(error, match=message) as caught:
        everbloom.Writer(path, error_rate=0.1, **options)
    assert isinstance(caught.value, everbloom.Error)
    assert not path.exists()


def test_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    everbloom.Writer(b"not utf-8 \xff", error_rate=0.1).close()
    reader = everbloom.Reader(os.fsdecode(b"not utf-8 \xff"))
    monkeypatch.chdir("/")
    assert os.fsencode(reader.path) == os.fsencode(tmp_path) + b"/not utf-8 \xff"
    assert pickle.loads(pickle.dumps(reader)).stats() == reader.stats()
    for path in "", "a\0b":
        with pytest.raises(everbloom.Error):
            everbloom.Reader(path)
    with pytest.raises(everbloom.NotAStoreError):
        everbloom.Reader(tmp_path)


def test_an_error_of_the_system_has_its_errno(tmp_path):
    with pytest.raises(everbloom.IoError) as caught:
        everbloom.Reader(tmp_path / ("x" * 300))
    assert pickle.loads(pickle.dumps(caught.value)).errno == errno.ENAMETOOLONG


def test_a_second_writer_fails_or_waits(seen, path):
    for wait in None, 0.02, datetime.timedelta(milliseconds=20):
        with pytest.raises(everbloom.LockedError, match="another writer"):
            everbloom.Writer(path, wait=wait)
    closer = threading.Timer(0.05, seen.close)
    closer.start()
    everbloom.Writer(path, wait=float("inf")).close()
    closer.join()


def test_a_closed_handle_refuses_every_call(seen, path):
    for handle in everbloom.Reader(path), seen:
        assert not handle.closed
        handle.close()
        handle.close()
        assert handle.closed
        assert repr(handle) == f'<closed everbloom.{type(handle).__name__} of "{path}">'
        for call, *arguments in [
            (handle.contains, "a"),
            (handle.contains, 1),
            (handle.contains_batch, []),
            (handle.preview, ["a"]),
            (handle.preload,),
            (handle.__enter__,),
            (len, handle),
            (pickle.dumps, handle),
        ]:
            with pytest.raises(everbloom.ClosedError, match="is closed"):
                call(*arguments)
    assert everbloom.Reader(path).stats().closed


def test_a_writer_that_is_dropped_is_closed(path):
    with pytest.raises(ZeroDivisionError):
        print(everbloom.Writer(path, error_rate=0.1), 1 / 0)
    assert everbloom.Reader(path).stats().closed


def test_a_dropped_writer_reports_a_failed_close(path, monkeypatch):
    reports = []
    monkeypatch.setattr("sys.unraisablehook", lambda report: reports.append(report.exc_type))
    writer = everbloom.Writer(path, error_rate=0.1)
    writer.add("a")
    shutil.rmtree(path)
    del writer
    assert reports == [everbloom.ReplacedError]


def test_a_copy_of_a_reader_is_its_own(seen, path):
    seen.add("a")
    with everbloom.Reader(path) as reader:
        other = copy.copy(reader)
    assert "a" in other


def test_unpickling_fails_only_at_the_first_use(seen, path):
    pickled = pickle.dumps(everbloom.Reader(path))
    seen.close()
    shutil.rmtree(path)
    reader = pickle.loads(pickled)
    with pytest.raises(FileNotFoundError):
        reader.contains("a")


def test_statistics(seen):
    seen.update(range(1500))
    stats = seen.stats()
    assert [(sub.capacity, sub.keys) for sub in stats.sub_filters] == [(1000, 1000), (2000, 500)]
    assert (stats.keys, stats.next.capacity, stats.closed, len(stats.id)) == (1500, 4000, False, 32)
    assert stats.current_error_rate < stats.compound_error_rate < stats.error_rate
    assert stats.bytes == sum(file.stat().st_size for file in seen.path.iterdir())
    assert pickle.loads(pickle.dumps(stats)) == stats


def test_counters(seen):
    seen.insert_batch(["a", "a", "b"])
    counters = seen.counters()
    assert (counters.keys_offered, counters.keys_new, counters.keys_unsynced) == (3, 2, 2)
    seen.sync()
    counters = seen.counters()
    assert (counters.keys_unsynced, counters.syncs) == (0, 1)
    assert counters.sync_time > datetime.timedelta(0)


def test_preload_reports_progress(seen):
    reports = []
    seen.preload(progress=lambda done, total: reports.append((done, total)))
    assert reports[0][0] == 0
    assert reports[-1][0] == reports[-1][1] > 0
    with pytest.raises(RuntimeError, match="from within its own preload"):
        seen.preload(progress=lambda *_: seen.close())
    assert seen.insert("a")
