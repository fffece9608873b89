"""Audiences for items that have no events yet: python -m benchmarks.new_items FOLDER...

A tenth of the items' training rows are withheld. Each folder has train.parquet, test.parquet and items.parquet.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from recsys_spark import Recommender
from recsys_spark.io.session import command_session

USERS = 100
PAIR = ["user_id", "item_id"]


def withheld(train, seed=0):
    items = np.sort(train.item_id.unique())
    return train.item_id.isin(np.random.default_rng(seed).permutation(items)[: len(items) // 10])


def ndcg(audiences, truth):
    """The mean over the items that any of these users picked."""
    discount = 1 / np.log2(np.arange(2, USERS + 2))
    hits = audiences.merge(truth)
    gains = pd.Series(discount[hits["rank"] - 1]).groupby(hits.item_id.to_numpy()).sum()
    sizes = truth.groupby("item_id").size()
    return (gains.reindex(sizes.index, fill_value=0) / discount.cumsum()[sizes.clip(upper=USERS) - 1]).mean()


def figures(audiences, kept, truths):
    """Ours, and that of the most active users, for each set of rows."""
    active = kept.user_id.value_counts().index[:USERS]
    by_activity = pd.DataFrame({"user_id": active, "rank": np.arange(USERS) + 1})
    for name, rows in truths.items():
        truth = rows[rows.user_id.isin(kept.user_id)][PAIR].drop_duplicates()
        everywhere = by_activity.merge(truth[["item_id"]].drop_duplicates(), how="cross")
        yield name, round(ndcg(audiences, truth), 4), round(ndcg(everywhere, truth), 4)


if __name__ == "__main__":
    with command_session() as spark:
        for folder in map(Path, sys.argv[1:]):
            train, test = (pd.read_parquet(folder / f"{name}.parquet") for name in ("train", "test"))
            new, items = withheld(train), spark.read.parquet(str(folder / "items.parquet"))
            settings = {"audiences": {"items": "new", "n": USERS}}
            table = Recommender(settings).fit(spark.createDataFrame(train[~new]), items).table("audiences").toPandas()
            truths = {"withheld rows": train[new], "later rows": test[test.item_id.isin(train.item_id[new])]}
            for row in figures(table, train[~new], truths):
                print(folder.name, *row, sep=" | ")
