"""The programs in `examples`, and the snippets of the manual."""

import random
import re
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest

PACKAGE = Path(__file__).parents[1]


def example(name):
    return (PACKAGE / "examples" / name).read_text()


def test_daily_parquet_keeps_the_first_row_of_each_id(run_python, tmp_path, path):
    generator, known = random.Random(1), set()
    for day in range(3):
        ids = [f"event-{generator.randrange(50_000)}" for _ in range(30_000)]
        pl.DataFrame({"id": ids}).with_row_index().write_parquet(tmp_path / "day.parquet")
        command = example("daily_parquet.py"), path, "day.parquet", f"{day}.parquet"
        if day == 1:
            # As if a run were killed after its output appeared, and before it recorded the ids.
            shutil.copytree(path, tmp_path / "before")
            run_python(*command)
            shutil.rmtree(path)
            (tmp_path / "before").rename(path)
        run_python(*command)
        if day == 0:
            run_python(*command)
        expected = [row for row in enumerate(ids) if row[1] not in known and not known.add(row[1])]
        assert pl.read_parquet(tmp_path / f"{day}.parquet").rows() == expected


def test_daily_parquet_refuses_the_output_of_another_day(tmp_path, path):
    deduplicate = runpy.run_path(PACKAGE / "examples/daily_parquet.py")["deduplicate"]
    source, output = tmp_path / "day.parquet", tmp_path / "new.parquet"
    pl.DataFrame({"id": ["apple"]}).write_parquet(source)
    deduplicate(path, source, output)
    pl.DataFrame({"id": ["apple", "pear"]}).write_parquet(source)
    with pytest.raises(SystemExit, match="was not made from"):
        deduplicate(path, source, output)
    deduplicate(path, source, tmp_path / "other.parquet")
    assert pl.read_parquet(tmp_path / "other.parquet").rows() == [("pear",)]


def test_paragraphs_prints_each_once(run_python, tmp_path, path):
    generator, numbers = random.Random(1), set()
    files = [tmp_path / f"{index}.txt" for index in range(20)]
    for file in files:
        chosen = generator.choices(range(20_000), k=2000)
        numbers.update(chosen)
        spaces = generator.choice([" ", "\n", "  "])
        file.write_text("\n \n".join(f"Paragraph{spaces}{number}" for number in chosen))
    printed = run_python(example("paragraphs.py"), path, *files)
    assert sorted(map(int, printed.split()[1::2])) == sorted(numbers)
    assert run_python(example("paragraphs.py"), path, *files) == ""


@pytest.mark.parametrize("page", ["python.md", "many-stores.md"])
def test_the_manuals_snippets_print_what_their_comments_say(run_python, page):
    manual = (PACKAGE.parent / "docs" / page).read_text()
    snippets = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert len(snippets) == manual.count("```python") > 0
    for snippet in snippets:
        expected = re.findall(r"print\(.*\)  # (.*)", snippet)
        assert expected
        assert run_python(snippet).splitlines() == expected
