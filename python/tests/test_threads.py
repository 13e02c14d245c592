import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import everbloom

WAYS = [
    lambda seen, keys: [seen.insert(key) for key in keys],
    lambda seen, keys: seen.insert_batch(list(keys)),
    lambda seen, keys: seen.insert_batch(np.array(keys)),
    lambda seen, keys: seen.insert_batch(pa.array(map(str, keys))),
]


def test_of_racing_inserts_exactly_one_says_new(seen):
    with ThreadPoolExecutor(len(WAYS)) as pool:
        masks = list(pool.map(lambda way: way(seen, range(100_000)), WAYS))
    assert set(np.sum(masks, axis=0)) == {1}


@pytest.mark.parametrize("attempt", range(5))
def test_closing_under_other_threads_loses_no_key(seen, path, attempt):
    started = threading.Barrier(len(WAYS) + 1)

    def work(index):
        for first in itertools.count(index << 40, 20_000):
            try:
                WAYS[index](seen, range(first, first + 20_000))
            except everbloom.ClosedError as error:
                return range(index << 40, first + getattr(error, "applied", 0))
            if first == index << 40:
                started.wait()

    def close():
        seen.close()
        return everbloom.Reader(path).stats().closed

    with ThreadPoolExecutor(len(WAYS) + 2) as pool:
        inserted = pool.map(work, range(len(WAYS)))
        started.wait()
        closers = [pool.submit(close) for _ in range(2)]
        assert [closer.result() for closer in closers] == [True, True]
        for keys in inserted:
            assert all(everbloom.Reader(path).contains_batch(keys))
    assert everbloom.verify(path).is_sound


def test_a_batch_may_change_while_it_is_read(seen):
    count = 50_000
    keys, numbers, buffer = [], np.arange(count), bytearray(8)
    offsets, indexes = np.arange(count + 1, dtype=np.int32), np.zeros(count, np.int32)
    strings = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(bytes(count)))
    indexed = pa.DictionaryArray.from_arrays(indexes, ["a"])
    is_done = threading.Event()

    def change():
        while not is_done.is_set():
            keys[:] = [f"{number}" for number in range(count)] + [buffer]
            for array in numbers, offsets[1:-1], indexes:
                array ^= 1 << 30
            with contextlib.suppress(BufferError):
                buffer[:] = bytes(len(buffer) ^ 4096)
            keys.clear()

    with ThreadPoolExecutor() as pool:
        changer = pool.submit(change)
        try:
            for batch in [keys, numbers, strings, indexed] * 10:
                try:
                    assert len(seen.insert_batch(batch)) <= count + 1
                except everbloom.InvalidArgumentError as error:
                    assert "outside its buffers" in str(error)
        finally:
            is_done.set()
        changer.result()
    assert all(seen.contains(key) or key + (1 << 30) in seen for key in range(count))


def test_threads_share_a_builder(path):
    def add(first):
        builder.update(range(first, first + 50_000))
        for key in range(first + 50_000, first + 60_000):
            builder.add(key)

    with everbloom.Builder(path, error_rate=0.01) as builder, ThreadPoolExecutor() as pool:
        list(pool.map(add, range(0, 240_000, 60_000)))
    assert all(everbloom.Reader(path).contains_batch(range(240_000)))
