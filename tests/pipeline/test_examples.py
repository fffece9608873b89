import re

import pytest

from recsys_spark import InputError, Recommender
from tests.helpers import ROOT, latest, manifest, movies, published

RATINGS, ITEMS = movies()
EXAMPLES = {
    "textbook": {"collaborative"},
    "textbook-hybrid": {"weighted"},
    "weighted": {"weighted"},
    "mixed": {"item_based", "user_based"},
    "sequential": {"content", "auto"},
    "rules": {"auto"},
}


@pytest.mark.parametrize(("name", "sources"), EXAMPLES.items())
def test_each_example_runs(cli, inputs, tmp_path, name, sources):
    tables = ["--ratings", inputs / "ratings.parquet", "--items", inputs / "items.parquet"]
    cli(
        "run",
        *tables,
        "--output",
        tmp_path / "out",
        "--config",
        ROOT / "conf" / f"{name}.toml",
        "--set",
        "output.report=false",
    )
    table = published(tmp_path / "out", "recommendations")
    assert set(table.source) - {"popular"} == sources
    assert len(table) == 1500
    if name == "rules":
        assert table.merge(ITEMS).year.min() >= 1990
        assert table.because.map(len).max() == 3


def test_rule_tables_and_extra_tables_across_tasks(cli, inputs, tmp_path):
    ITEMS[:30].to_parquet(tmp_path / "blocked.parquet")
    excluded = RATINGS[:1].assign(user_id=1).drop(columns="item_id").merge(ITEMS[["item_id"]][:80], how="cross")
    excluded.to_parquet(tmp_path / "excluded.parquet")
    options = [
        f"rules.blocked_items={tmp_path}/blocked.parquet",
        f"rules.exclusions={tmp_path}/excluded.parquet",
        "engine.blocks=2",
    ]
    options += [
        "output.tables=['also_liked', 'user_neighbors', 'all_predictions']",
        "model.sweeps=1",
        "interest.sweeps=1",
    ]
    cli(
        "run",
        "--ratings",
        inputs / "ratings.parquet",
        "--output",
        tmp_path / "out",
        *(f"--set={option}" for option in options),
    )
    assert all(
        len(published(tmp_path / "out", name)) == rows > 0
        for name, rows in manifest(tmp_path / "out")["tables"].items()
    )

    cli(
        "recommend", "--model", tmp_path / "out", "--output", tmp_path / "later", "--set", "recommend.method=user_based"
    )
    for output in ("out", "later"):
        table = published(tmp_path / output, "recommendations")
        assert table.item_id.min() > 30
        assert table.item_id[table.user_id == 1].min() > 80


def test_a_bad_rule_is_named(spark):
    with Recommender({"model.regularization": 5}).fit(*map(spark.createDataFrame, (RATINGS, ITEMS))) as model:
        for rule, message in [
            ({"item_filter": "yeer > 5"}, "have: item_id, title"),
            ({"item_filter": "year >"}, "item_filter"),
            ({"min_ratings": 999}, "no item"),
        ]:
            with pytest.raises(InputError, match=message):
                model.recommend(settings={"rules": rule})
        with pytest.raises(InputError, match="name that column user_id"):
            model.recommend(allowed_items=spark.createDataFrame([(1, 5), (2, 5)], ["shopper_id", "item_id"]))
        assert {row.item_id for row in model.recommend(allowed_items=spark.createDataFrame(ITEMS[:2])).collect()} == {
            1,
            2,
        }


@pytest.mark.parametrize("command", ["run", "evaluate"])
def test_the_report_stands_alone_and_escapes_titles(cli, inputs, tmp_path, command):
    ITEMS.assign(title="<script>alert(1)</script> & {{ 7 * 7 }} $x^$").to_parquet(tmp_path / "items.parquet")
    cli(
        command,
        "--ratings",
        inputs / "ratings.parquet",
        "--items",
        tmp_path / "items.parquet",
        "--output",
        tmp_path / "out",
    )
    page = (latest(tmp_path / "out") / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; {{ 7 * 7 }}" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert all(
        title in page
        for title in ("Ratings for each item", "Training error", "Where the time went", "Sample neighbours")
    )
    assert ("most_popular" in page) == (command == "evaluate")
