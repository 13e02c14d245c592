import pytest
from test_batches import FORMS

import everbloom

ADDED = ["Key", "KEY", "É", "é", "Longer Than A View", "LONGER THAN A VIEW"]
ASKED = ["kEy", "other", "longer than a view"]


@pytest.mark.parametrize(
    ("kind", "form"), [(kind, form) for kind in (str, bytes) for form in FORMS[kind]]
)
def test_every_form_of_batch_is_folded(tmp_path, kind, form):
    def make(texts):
        return FORMS[kind][form]([text if kind is str else text.encode() for text in texts])

    new = [True, False, True, True, True, False]
    with everbloom.Writer(
        tmp_path / "seen", error_rate=1e-12, capacity=9, ignore_case=True
    ) as seen:
        assert list(seen.preview(make(ADDED))) == new
        assert list(seen.insert_batch(make(ADDED))) == new
    with everbloom.Builder(tmp_path / "built", error_rate=1e-12, ignore_case=True) as builder:
        builder.update(make(ADDED))
    for name in "seen", "built":
        with everbloom.Reader(tmp_path / name) as reader:
            assert list(reader.contains_batch(make(ASKED))) == [True, False, True]
            assert [key in reader for key in ASKED] == [True, False, True]
            assert (len(reader), reader.stats().ignore_case) == (4, True)


def test_it_is_fixed_when_the_store_is_made(path):
    everbloom.Writer(path, error_rate=0.01, capacity=9).close()
    with pytest.raises(everbloom.MismatchError, match="ignore case"):
        everbloom.Writer(path, ignore_case=True)
