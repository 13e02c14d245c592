"""maturin's build backend, with the `everbloom` command added to the wheel.

maturin builds either an extension or a program. So this builds the program first, and hands it over
as one of the wheel's scripts.
"""

import gzip
import io
import json
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

import maturin

P = ParamSpec("P")
T = TypeVar("T")


def _library() -> Path:
    """The directory of the library's crate. A source archive has another layout than a clone."""
    manifest = Path(maturin.get_config().get("manifest-path", "Cargo.toml"))
    return manifest.parent / ".."


def _build_command() -> str:
    cargo = ["cargo", "build", "--release", "--locked", "--bin=everbloom"]
    cargo += ["--message-format=json-render-diagnostics"]
    output = subprocess.check_output(cargo, cwd=_library())
    messages = map(json.loads, output.splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def _with_data(hook: Callable[P, T], *, has_command: bool = False) -> Callable[P, T]:
    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        data = Path(maturin.get_config()["data"])
        (data / "scripts").mkdir(parents=True, exist_ok=True)
        try:
            if has_command:
                shutil.copy(_build_command(), data / "scripts")
            return hook(*arguments, **keywords)
        finally:
            shutil.rmtree(data)

    return run


@_with_data
def build_sdist(sdist_directory: str, config_settings: dict[str, object] | None = None) -> str:
    """Adds the library's lock file, which maturin leaves out and the command is built with."""
    name: str = maturin.build_sdist(sdist_directory, config_settings)
    path = Path(sdist_directory, name)
    lock = (_library() / "Cargo.lock").read_bytes()
    contents = io.BytesIO(gzip.decompress(path.read_bytes()))
    with tarfile.open(fileobj=contents, mode="a") as archive:
        entry = archive.getmembers()[0].replace(name=f"{name.removesuffix('.tar.gz')}/Cargo.lock")
        entry.size = len(lock)
        archive.addfile(entry, io.BytesIO(lock))
    path.write_bytes(gzip.compress(contents.getvalue(), mtime=0))
    return name


build_wheel = _with_data(maturin.build_wheel, has_command=True)
build_editable = _with_data(maturin.build_editable, has_command=True)
prepare_metadata_for_build_wheel = _with_data(maturin.prepare_metadata_for_build_wheel)
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
