"""Ctrl-C stops long calls. Each of these would otherwise run for hours, or for ever."""

import pytest

PROGRAM = """
    import itertools, signal, everbloom
    {set_up}
    seen = everbloom.Writer("seen.bloom", error_rate=0.01)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        {call}
    except KeyboardInterrupt:
        print("stopped", seen.insert("next"))
"""

# Every row is the same long string.
HUGE_COLUMN = (
    "import numpy, pyarrow; "
    "column = pyarrow.DictionaryArray.from_arrays(numpy.zeros(10**8, 'i1'), ['x' * 100_000])"
)
HUGE_ARRAY = "import numpy; column = numpy.broadcast_to(1, 10**13)"


@pytest.mark.parametrize(
    ("set_up", "call"),
    [
        ("", "seen.update(itertools.repeat('a'))"),
        ("", "seen.insert_batch(range(10**13))"),
        ("", "seen.preview(itertools.repeat('a'))"),
        (HUGE_ARRAY, "seen.contains_batch(column)"),
        (HUGE_COLUMN, "seen.update(column)"),
        ("", "everbloom.Writer('seen.bloom', wait=10**6)"),
        ("", "everbloom.repair('seen.bloom', wait=10**6)"),
        ("", "everbloom.Builder('seen.bloom', error_rate=0.1, replace=True, wait=10**6)"),
        ("", "everbloom.Builder('new.bloom', error_rate=0.1).update(itertools.repeat('a'))"),
    ],
)
def test_ctrl_c_stops_a_long_call(run_python, set_up, call):
    assert run_python(PROGRAM.format(set_up=set_up, call=call)) == "stopped True\n"


def test_ctrl_c_cancels_a_snapshot(run_python, tmp_path):
    # A callback that is written in C runs no signal handler, so the library has to look for itself.
    program = """
        import ctypes, functools, os, signal, everbloom
        everbloom.Writer("seen.bloom", error_rate=0.01).close()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        press_ctrl_c = functools.partial(ctypes.CDLL(None).kill, os.getpid(), int(signal.SIGINT))
        try:
            everbloom.snapshot("seen.bloom", "copy.bloom", progress=press_ctrl_c)
        except KeyboardInterrupt:
            print(sorted(os.listdir()))
    """
    assert run_python(program) == "['program.py', 'seen.bloom']\n"
