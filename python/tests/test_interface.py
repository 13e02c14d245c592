"""The package has all that the C ABI has, and its types say what it has."""

import ast
import importlib.metadata
import re
import subprocess
import sys
from pathlib import Path

import pytest

import everbloom

ROOT = Path(__file__).parents[2]
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/everbloom.h").read_text(), flags=re.DOTALL)
STUB = ast.parse(Path(everbloom.__file__).with_name("_native.pyi").read_text())

# Python's names for the fields of C's structs, where they differ. None means that it needs none.
FIELDS = {
    "size": None,
    "given": None,
    "damage_count": None,
    "sub_filter_count": None,
    "live_generation_count": None,
    "window_ms": "window",
    "wait_ms": "wait",
    "turn_wait_ms": "turn_wait",
    "sync_nanoseconds": "sync_time",
}
# Likewise for the last words of C's functions.
FUNCTIONS = {
    "open": "__new__",
    "new": "__new__",
    "add_batch": "update",
    "preview_batch": "preview",
    "sync_with_bookmark": "sync",
    "set_bookmark": "finish",
    "allow_empty": "__new__",
    "version": "__version__",
    "export": "export_store",
    "export_to": "export_store",
    "import": "import_store",
    "import_from": "import_store",
    "cancel": None,
    "status_message": None,
}


def c_fields(struct):
    body = re.search(rf"typedef struct {{([^}}]*)}} everbloom_{struct};", HEADER)[1]
    return {FIELDS.get(name, name) for name in re.findall(r"(\w+)(?:\[\d+\])?;", body)} - {None}


def test_every_c_function_has_its_counterpart():
    functions = re.findall(r"everbloom_(?:(reader|writer|builder)_)?(\w+)\(", HEADER)
    assert len(functions) > 50
    for owner, name in functions:
        if not re.search("^error_|free$|_packed$", name) and FUNCTIONS.get(name, name):
            place = getattr(everbloom, owner.title()) if owner else everbloom
            assert hasattr(place, FUNCTIONS.get(name, name)), (owner, name)


def test_every_kind_of_error_has_its_class():
    kinds = re.findall(r"(\w+) = \d+, c\"", (ROOT / "src/error_kind.rs").read_text())
    assert len(kinds) >= 20
    for kind in kinds:
        assert issubclass(getattr(everbloom, f"{kind}Error"), everbloom.Error)


def test_every_option_is_accepted_and_typed(path):
    classes = [node for node in STUB.body if getattr(node, "name", "").endswith("Options")]
    typed = {field.target.id for node in classes for field in node.body}
    assert typed == c_fields("options")
    everbloom.Writer(path, **dict.fromkeys(typed) | {"error_rate": 0.1}).close()


@pytest.mark.parametrize(
    ("struct", "get"),
    [
        ("stats", lambda seen: seen.stats()),
        ("sub_filter_stats", lambda seen: seen.stats().next),
        ("counters", lambda seen: seen.counters()),
        ("verification", lambda seen: everbloom.verify(seen.path)),
        ("repair_report", lambda seen: seen.close() or everbloom.repair(seen.path)),
        (
            "damage",
            lambda seen: (
                seen.close()
                or (seen.path / "BOOKMARK").unlink()
                or everbloom.verify(seen.path).damage[0]
            ),
        ),
    ],
)
def test_every_field_of_a_result_is_there_and_typed(seen, struct, get):
    result = get(seen)
    assert set(vars(result)) == set(type(result).__annotations__) >= c_fields(struct)


def test_the_stub_matches_the_extension(tmp_path):
    command = [sys.executable, "-m", "mypy.stubtest", "everbloom._native"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_everything_has_a_docstring():
    for owner in everbloom, everbloom.Handle, everbloom.Reader, everbloom.Writer, everbloom.Builder:
        for name, member in vars(owner).items():
            assert name.startswith("_") or member.__doc__, name


def test_the_versions_agree():
    [library] = re.findall(r'#define EVERBLOOM_VERSION "(.*)"', HEADER)
    assert everbloom.__version__ == importlib.metadata.version("everbloom") == library


def test_importing_loads_nothing_large(run_python):
    program = """
        import sys
        before = set(sys.modules)
        import everbloom
        with everbloom.Writer("seen.bloom", error_rate=0.1) as seen:
            seen.insert_batch(["a"]), seen.update({"b"})
        print(set(sys.modules) - before & {"numpy", "typing", "multiprocessing", "datetime", "re"})
    """
    assert run_python(program) == "set()\n"
