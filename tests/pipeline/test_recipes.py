"""The commands of docs/recipes.md, as they are written there."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from tests.helpers import ROOT, manifest, published
from tests.lists.test_contract_of_shops import EVENTS, ITEMS, NEW

PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
LINES = [shlex.split(line)[1:] for line in re.findall(r"^recsys-spark .*", PAGE.replace("\\\n", ""), re.MULTILINE)]


@pytest.fixture
def follow(cli, tmp_path):
    def placed(word):
        return (
            ROOT / word
            if word.startswith("conf/")
            else tmp_path / word
            if re.match(r"out/|.*\.parquet", word)
            else word
        )

    return lambda line, *more, **options: cli(*map(placed, line), *more, **options)


def test_the_page_shows_the_example_files():
    assert all((ROOT / "conf" / f"{name}.toml").read_text() in PAGE for name in ("shop", "streaming"))


def test_a_shop(follow, tmp_path):
    names = {"user_id": "customer_id", "item_id": "sku", "basket": "invoice"}
    EVENTS.rename(columns=names).assign(quantity=2, price=9.5).to_parquet(tmp_path / "events.parquet", index=False)
    products = ITEMS.rename(columns=names).assign(stock=5)
    products.to_parquet(tmp_path / "products.parquet")
    printed = follow(LINES[0])
    assert all(
        part in printed
        for part in ("× purchase (weight 5)", "cancels a purchase", "guests'", "3 rated items are not in")
    )
    assert set(published(tmp_path / "out/nightly", "audiences").item_id) == NEW
    assert len(published(tmp_path / "out/nightly", "also_liked"))
    assert manifest(tmp_path / "out/nightly")["rows"]["rejected"] == 0
    assert "× view (weight 1)" in follow(["check", *LINES[0][1:-2]])

    pd.concat([products.assign(stock=products.sku % 2), products[:1].assign(sku=501)]).to_parquet(
        tmp_path / "products.parquet"
    )
    follow(LINES[1])
    table = published(tmp_path / "out/hourly", "recommendations")
    assert (table.item_id % 2 == 1).all()
    assert 501 in set(table.item_id[table.source == "new_item"])
    follow(["neighbors", *LINES[1][1:5], "--output", "out/near"])
    assert 501 in set(published(tmp_path / "out/near", "item_neighbors").item_id)
    assert "cannot use paths.test" in follow(LINES[1], "--set", "paths.test=later.parquet", status=2)


def test_a_streaming_service(follow, tmp_path):
    plays = EVENTS.dropna().drop(columns="basket").query("event != 'refund'")
    plays.replace({"view": "Play", "purchase": "thumbs_up"}).to_parquet(tmp_path / "events.parquet", index=False)
    titles = ITEMS.rename(columns={"sold_in": "licensed_in"})
    titles.to_parquet(tmp_path / "titles.parquet")
    viewers = pd.DataFrame({"user_id": np.arange(50), "Country": ["UK", "US"] * 25})
    viewers.to_parquet(tmp_path / "viewers.parquet")
    follow(LINES[2])
    table = published(tmp_path / "out/rows", "recommendations").merge(viewers).merge(titles)
    assert table.groupby("user_id").group.nunique().to_dict() == dict.fromkeys(range(50), 3)
    assert all(row.Country in row.licensed_in.upper() and row.group in row.genres for row in table.itertuples())
    assert table.merge(plays.query("event == 'dislike'"), on=["user_id", "item_id"]).empty
