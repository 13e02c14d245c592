"""maturin's build backend, with the `everbloom` command added to the wheel.

maturin builds either an extension or a program. So this builds the program first, and hands it over
as one of the wheel's scripts.
"""

import json
import shutil
import subprocess
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

import maturin

P = ParamSpec("P")
T = TypeVar("T")


def _build_command() -> str:
    # A source archive has another layout than the repository.
    manifest = Path(maturin.get_config().get("manifest-path", "Cargo.toml"))
    library = tomllib.loads(manifest.read_text())["dependencies"]["everbloom"]["path"]
    cargo = ["cargo", "build", "--release", "--locked", "--bin=everbloom"]
    cargo += ["--message-format=json-render-diagnostics"]
    output = subprocess.check_output(cargo, cwd=manifest.parent / library)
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


build_wheel = _with_data(maturin.build_wheel, has_command=True)
build_editable = _with_data(maturin.build_editable, has_command=True)
build_sdist = _with_data(maturin.build_sdist)
prepare_metadata_for_build_wheel = _with_data(maturin.prepare_metadata_for_build_wheel)
prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
