"""Each runs as a program of its own, since the libraries that pytest has loaded have threads."""

import pickle

import pytest

import everbloom

each_start_method = pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])


@each_start_method
def test_a_pool_shares_a_reader_and_a_shared_writer(run_python, path, method):
    program = """
        import multiprocessing, os, sys, everbloom

        def start(writer):
            global seen
            seen = writer
            os.chdir("/")

        def singly(keys):
            return sum(map(seen.insert, keys))

        if __name__ == "__main__":
            writer = everbloom.Writer("seen.bloom", error_rate=1e-12, capacity=1000, shared=True)
            reader = everbloom.Reader("seen.bloom")
            writer.add(0)
            pool = multiprocessing.get_context(sys.argv[1]).Pool(3, start, [writer])
            print(sum(pool.map(singly, [range(10_000)] * 6)))
            print(sum(map(sum, pool.map(writer.insert_batch, [range(50_000)] * 6))))
            print(pool.map(reader.contains, [49_999, 50_000]), writer.insert(50_000))
            pool.close()
            pool.join()
    """
    assert run_python(program, method) == "9999\n40000\n[True, False] True\n"
    stats = everbloom.Reader(path).stats()
    assert (stats.keys, stats.closed) == (50_001, True)


@each_start_method
def test_an_exclusive_writer_says_why_it_cannot_be_shared(run_python, method):
    program = """
        import multiprocessing, sys, everbloom

        def insert(writer):
            try:
                writer.insert("child")
            except everbloom.ForkedError as error:
                print(error)
            writer.close()

        if __name__ == "__main__":
            seen = everbloom.Writer("seen.bloom", error_rate=1e-9)
            child = multiprocessing.get_context(sys.argv[1]).Process(target=insert, args=[seen])
            try:
                child.start()
                child.join()
            except everbloom.ForkedError as error:
                print(error)
            print(seen.insert("child"), seen.stats().closed)
    """
    why, afterwards = run_python(program, method).splitlines()
    assert "is exclusive" in why
    assert "shared=True" in why
    assert afterwards == "True False"


@each_start_method
@pytest.mark.parametrize("opening", ["inherited", "everbloom.Writer('seen.bloom')"])
def test_a_workers_writer_is_closed_when_it_ends(run_python, path, method, opening):
    program = f"""
        import ctypes, multiprocessing, sys, everbloom

        def work(inherited, parent_has_closed):
            parent_has_closed.wait()
            seen = {opening}
            seen.add("child")
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(seen))

        if __name__ == "__main__":
            context = multiprocessing.get_context(sys.argv[1])
            has_closed = context.Event()
            with everbloom.Writer("seen.bloom", error_rate=1e-9, shared=True) as seen:
                child = context.Process(target=work, args=[seen, has_closed])
                child.start()
            has_closed.set()
            child.join()
    """
    run_python(program, method)
    reader = everbloom.Reader(path)
    assert reader.stats().closed
    assert "child" in reader


def test_a_workers_thread_may_outlive_its_target(run_python, path):
    program = """
        import multiprocessing, threading, everbloom

        def work():
            seen = everbloom.Writer("seen.bloom", error_rate=1e-9)
            threading.Thread(target=lambda: threading.main_thread().join() or seen.add("a")).start()

        multiprocessing.get_context("fork").Process(target=work).start()
    """
    run_python(program)
    assert "a" in everbloom.Reader(path)


@pytest.mark.parametrize("shared", [False, True])
def test_forking_while_other_threads_are_in_calls(run_python, shared):
    program = f"""
        import contextlib, os, threading, everbloom
        seen = everbloom.Writer("seen.bloom", error_rate=1e-9, shared={shared})
        reader = everbloom.Reader("seen.bloom")
        builder = everbloom.Builder("built.bloom", error_rate=0.1)
        is_done = threading.Event()

        def repeat(call):
            while not is_done.is_set():
                call(range(20_000))

        calls = seen.update, reader.contains_batch, builder.update
        threads = [threading.Thread(target=repeat, args=[call]) for call in calls]
        for thread in threads:
            thread.start()
        for key in range(-20, 0):
            if os.fork() == 0:
                for call in builder.add, seen.add:
                    with contextlib.suppress(everbloom.ForkedError):
                        call(key)
                seen.close()
                os._exit(key in reader)
            print(os.waitstatus_to_exitcode(os.wait()[1]), end="")
        is_done.set()
    """
    assert run_python(program) == str(int(shared)) * 20


def test_opening_again_neither_creates_a_store_nor_resets_its_cap(path):
    with everbloom.Writer(path, error_rate=0.1, max_size=10**8, shared=True) as seen:
        pickled = pickle.dumps(seen)
        seen.set_max_size(10**9)
        with pickle.loads(pickled) as other:
            assert other.stats().max_size == 10**9
    path.rename(path.with_name("moved"))
    with pytest.raises(everbloom.NotFoundError):
        pickle.loads(pickled).add("a")


def test_shared_and_exclusive_writers_keep_each_other_out(path):
    for shared in False, True:
        with (
            everbloom.Writer(path, error_rate=0.1, shared=shared),
            pytest.raises(everbloom.LockedError),
        ):
            everbloom.Writer(path, shared=not shared, wait=0.01)


@pytest.mark.parametrize("option", ["wait", "turn_wait"])
def test_a_stopped_writer_holds_others_up_only_as_long_as_they_say(run_python, option):
    program = f"""
        import itertools, os, signal, time, everbloom
        everbloom.Writer("seen.bloom", error_rate=0.01).close()
        seen = everbloom.Writer("seen.bloom", shared=True, {option}=0.2)
        if (child := os.fork()) == 0:
            everbloom.Writer("seen.bloom", shared=True).append_batch(itertools.count())
        try:
            # Sooner or later it is stopped during its turn.
            while True:
                time.sleep(0.002)
                os.kill(child, signal.SIGSTOP)
                os.waitpid(child, os.WUNTRACED)
                seen.append("a")
                os.kill(child, signal.SIGCONT)
        except everbloom.LockedError as error:
            print(error)
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    """
    assert "for 200ms" in run_python(program)
