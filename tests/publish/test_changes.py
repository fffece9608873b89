import pandas as pd
import pytest

from tests.helpers import by_user, latest, manifest, movies, published

RATINGS = movies()[0]


def test_the_second_night_says_what_changed_and_the_gate_limits_it(nightly, output):
    earlier = RATINGS[RATINGS.timestamp <= RATINGS.timestamp.quantile(0.8)]
    nightly("monday", ratings=earlier)
    assert manifest(output)["changes"] is None
    before = published(output, "recommendations")
    assert "gates.max_churn is 0.01" in nightly("tuesday", {"gates.max_churn": 0.01, "output.report": True}, status=3)
    assert "of a list is new" in nightly("tuesday", {"gates.max_churn": 1, "output.report": True})

    now, found = published(output, "recommendations"), manifest(output)
    changes, lists, old_lists = found["changes"], by_user(now), by_user(before)
    new = [len(set(lists[user]) - set(items)) / len(lists[user]) for user, items in old_lists.items()]
    assert changes["churn"]["new_share"] == pytest.approx(sum(new) / len(new), abs=1e-4)
    assert (changes["since"], changes["before"]["rows"], changes["now"]["rows"]) == (
        "monday",
        len(earlier),
        len(RATINGS),
    )
    assert pd.Timestamp(changes["now"]["last_time"]).timestamp() == RATINGS.timestamp.max()
    assert pd.Timestamp(changes["before"]["first_time"]).timestamp() == RATINGS.timestamp.min()

    shares, old_shares = (table.item_id.value_counts() / table.user_id.nunique() for table in (now, before))
    rises = shares.sub(old_shares, fill_value=0)
    assert found["most_recommended"][0]["share"] == pytest.approx(shares.max(), abs=1e-5)
    assert rises[int(changes["risers"][0]["item_id"])] == pytest.approx(rises.max())
    assert rises[int(changes["fallers"][0]["item_id"])] == pytest.approx(rises.min())
    assert "What changed since run monday" in (latest(output) / "report.html").read_text(encoding="utf-8")
