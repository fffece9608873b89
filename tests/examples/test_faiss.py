import runpy

import pytest

from tests.helpers import ROOT, by_user, movies, published

pytestmark = pytest.mark.slow


def test_the_index_gives_the_lists_of_interest(output):
    example = runpy.run_path(ROOT / "examples" / "faiss_index.py")
    index, item_ids = example["build_index"](example["latest_run"](output))
    seen, users = by_user(movies()[0]), published(output, "user_vectors")
    found = {
        user: example["best_items"](index, item_ids, vector, seen=set(seen[user]))
        for user, vector in zip(users.user_id, users.vector, strict=True)
    }
    assert found == by_user(published(output, "recommendations"))
