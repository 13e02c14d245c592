import subprocess
import sys
import textwrap

import pytest

import everbloom

# Only a hang takes this long.
PATIENCE = 120


@pytest.fixture
def path(tmp_path):
    return tmp_path / "seen.bloom"


@pytest.fixture
def seen(path):
    """So strict that no test meets a false positive, and so small that most make it grow."""
    with everbloom.Writer(path, error_rate=1e-12, capacity=1000, seed=1) as writer:
        yield writer


@pytest.fixture
def run_python(tmp_path):
    """Runs a program in the store's directory, and gives its output. It must not fail or warn."""

    def run(source, *arguments):
        program = tmp_path / "program.py"
        program.write_text(textwrap.dedent(source))
        # Later versions warn of each fork in a process that has threads.
        flags = ["-X", "dev", "-W", "ignore:This process:DeprecationWarning"]
        done = subprocess.run(
            [sys.executable, *flags, program, *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
