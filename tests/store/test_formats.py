"""Models that released versions stored."""

import json
import shutil

import pandas as pd
import pytest

from recsys_spark import InputError, RecommenderModel
from recsys_spark.components.model import Component
from recsys_spark.ranking.ranker import Ranker
from tests.helpers import ROOT, assert_same_lists, by_user, ordered

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_a_stored_model_of_each_released_format_opens_whole(spark, fixture, monkeypatch):
    """Formats 1 and 2 have no ranker. They train what the default lists need from their history, and nothing else."""
    expected = pd.read_parquet(fixture / "lists.parquet")
    has_ranker = Ranker.name in json.loads((fixture / "model" / "model.json").read_text())["parts"]
    with RecommenderModel.load(spark, fixture / "model") as model:
        parts = model.fitted.components
        if not has_ranker:
            table, before = model.recommend(n=3).toPandas(), expected.query("method == 'auto'")
            assert by_user(ordered(table), "rank") == by_user(before, "rank")
            assert len(table.merge(before, on=["user_id", "item_id"])) > len(table) / 3
            expected = expected.query("method != 'auto'")
        for kind in Component.kinds:
            if kind.name in parts or (has_ranker and kind.is_stored):
                monkeypatch.setattr(kind, "fit", lambda *_, name=kind.name: pytest.fail(f"{name} was trained again"))
        for method, rows in expected.groupby("method"):
            table = model.recommend(n=3, settings={"recommend.method": method}).toPandas()
            assert by_user(ordered(table), "rank") == by_user(ordered(rows), "rank")
            if not has_ranker:  # their fallback was the all-time chart
                table, rows = table.query("source != 'popular'"), rows.query("source != 'popular'")
            assert_same_lists(ordered(table), ordered(rows))


def test_a_newer_format_is_refused(spark, tmp_path):
    shutil.copytree(FIXTURES / "format-1" / "model", tmp_path / "model")
    (tmp_path / "model" / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        RecommenderModel.load(spark, tmp_path / "model")
