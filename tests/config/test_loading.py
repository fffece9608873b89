import pytest

from recsys_spark import InputError
from recsys_spark.config import loading
from recsys_spark.config.page import page
from tests.helpers import ROOT


def test_later_layers_win_and_keys_may_be_dotted_or_nested():
    settings = loading.resolve({"model": {"rank": 8, "sweeps": 3}}, {"model.rank": 4})
    assert (settings.model.rank, settings.model.sweeps) == (4, 3)


def test_set_reads_numbers_lists_and_bare_text():
    pairs = ["model.rank=8", "rating_scale=[1, 5]", "recommend.method=popular", "columns.user=2024", "paths.output=a=b"]
    settings = loading.resolve(loading.from_pairs(pairs))
    assert (settings.model.rank, settings.rating_scale, settings.recommend.method) == (8, (1, 5), "popular")
    assert (settings.columns.user, settings.paths.output) == ("2024", "a=b")


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"model.rnak": 3}, "Did you mean 'model.rank'"),
        ({"rank": 3}, "Did you mean 'model.rank'"),
        ({"model.rank": 0}, "model.rank = 0.*greater than or equal to 1"),
        ({"model.rank": 10**6}, "less than or equal to 512"),
        ({"model.regularization": "high"}, "'auto', or .*number"),
        ({"model.regularization": float("nan")}, "model.regularization"),
        ({"model.regularization": -1}, "above 0"),
        ({"recommend.method": "best"}, "'collaborative'"),
        ({"rating_scale": [5, 1]}, "lowest, highest"),
    ],
)
def test_a_bad_setting_is_named(choice, message):
    with pytest.raises(InputError, match=message):
        loading.resolve(choice)


def test_settings_survive_being_written_out():
    settings = loading.resolve({"rating_scale": [0, 10], "model.regularization": 3})
    assert loading.resolve(settings.as_dict()) == settings


def test_the_settings_page_is_current():
    assert (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") == page(), "run `make docs`"
