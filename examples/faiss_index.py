"""Load a run's vectors into FAISS, and search it for one user: python faiss_index.py OUTPUT USER_ID

The run needs --set 'output.tables=["user_vectors", "item_vectors"]'.
"""

import json
import sys
from pathlib import Path

import faiss
import numpy as np
import pandas as pd


def latest_run(output):
    return Path(output) / json.loads((Path(output) / "latest.json").read_text())["path"]


def build_index(run):
    """The index, and the item id of each of its rows."""
    items = pd.read_parquet(run / "item_vectors")
    vectors = np.stack(items.vector)
    index = faiss.IndexFlatIP(vectors.shape[1])  # by inner product: the lengths matter, so do not normalise
    index.add(vectors)
    return index, items.item_id.to_numpy()


def best_items(index, item_ids, user_vector, n=10, seen=()):
    """An index does not know what the user has seen. So ask it for more, and leave those out."""
    _, rows = index.search(user_vector[None], min(n + len(seen), index.ntotal))
    return [item for item in item_ids[rows[0]].tolist() if item not in seen][:n]


if __name__ == "__main__":
    run = latest_run(sys.argv[1])
    users = pd.read_parquet(run / "user_vectors")
    print(best_items(*build_index(run), users.vector[users.user_id.astype(str) == sys.argv[2]].iloc[0]))
