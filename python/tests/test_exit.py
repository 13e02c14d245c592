import pytest

import everbloom


def test_a_writer_is_closed_at_exit(run_python, path):
    """Python never frees this one. The program's own exit handler can still use it."""
    program = """
        import atexit, ctypes, everbloom
        atexit.register(lambda: seen.add("last"))
        seen = everbloom.Writer("seen.bloom", error_rate=1e-9)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(seen))
    """
    run_python(program)
    reader = everbloom.Reader(path)
    assert reader.stats().closed
    assert "last" in reader


@pytest.mark.parametrize(
    "call",
    [
        "seen.update(range(10**12))",
        "seen.update(iter(nap, 'never'))",
        "reader.contains_batch(iter(nap, 'never'))",
        "reader.contains(type('Slow', (), {'__index__': lambda _: nap()})())",
        "reader.preload(progress=nap)",
        "seen.preload(progress=nap)",
        "everbloom.verify('seen.bloom')",
        "everbloom.verify('seen.bloom', progress=nap)",
        "everbloom.Reader(type('Slow', (), {'__fspath__': lambda _: nap() and 'seen.bloom'})())",
    ],
)
def test_python_may_exit_under_a_daemon_thread(run_python, path, call):
    program = f"""
        import sys, threading, time, everbloom
        seen = everbloom.Writer("seen.bloom", error_rate=0.01)
        reader = everbloom.Reader("seen.bloom")

        def nap(*_):
            time.sleep(0.01)
            return 1

        def work():
            try:
                while True:
                    {call}
            except everbloom.Error:
                pass

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)

        sys.modules["slow_exit"] = SlowExit()
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.03)
    """
    run_python(program)
    assert everbloom.Reader(path).stats().closed
