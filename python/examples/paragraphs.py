"""Prints each paragraph of some text files once, ever. A pool of processes shares the store.

    python paragraphs.py seen.bloom corpus/*.txt > new.txt

Paragraphs that differ only in white space count as one. A paragraph is recorded before it is
printed, so a killed run may lose some: start again with a new store.
"""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import everbloom

seen: everbloom.Writer


def start_worker(writer: everbloom.Writer) -> None:
    # Passing the writer with each task would work too, but would open and close it each time.
    global seen
    seen = writer


def new_paragraphs(file: Path) -> list[str]:
    parts = re.split(r"\n\s*\n", file.read_text(encoding="utf-8"))
    paragraphs = [part.strip() for part in parts if part.strip()]
    new = seen.insert_batch([" ".join(paragraph.split()) for paragraph in paragraphs])
    return [paragraph for paragraph, is_new in zip(paragraphs, new, strict=True) if is_new]


def main(store: Path, *files: Path) -> None:
    with (
        everbloom.Writer(store, error_rate=1e-9, shared=True) as writer,
        ProcessPoolExecutor(initializer=start_worker, initargs=(writer,)) as pool,
    ):
        for paragraphs in pool.map(new_paragraphs, files):
            for paragraph in paragraphs:
                print(paragraph, end="\n\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
