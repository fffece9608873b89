"""Time OnlineModel, and compare its lists with the run's: python -m benchmarks.serving OUTPUT..."""

import resource
import sys
import time
from pathlib import Path
from statistics import median

USERS = 1000


def milliseconds(call, arguments):
    def once(argument):
        start = time.perf_counter()
        return call(argument), 1000 * (time.perf_counter() - start)

    answers, times = zip(*map(once, arguments), strict=True)
    return answers, f"{median(times):.1f} ms"


def measure(output):
    start = time.perf_counter()
    from recsys_spark.serving import OnlineModel  # the imports are part of opening

    model = OnlineModel.load(output)
    print(f"{output}: opened in {time.perf_counter() - start:.1f} s")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")

    import pandas as pd

    from benchmarks.harness import latest

    batch = pd.read_parquet(latest(output) / "recommendations", columns=["user_id", "rank", "item_id"])
    users = batch.user_id.drop_duplicates().sample(USERS, random_state=0).tolist()
    batch = batch[batch.user_id.isin(users)].sort_values("rank").groupby("user_id").item_id.agg(list)
    lists, took = milliseconds(model.recommend, users)
    same = sum(found.item_id.tolist() == batch[user] for user, found in zip(users, lists, strict=True))
    print(f"a known user: {took}; {same} of {USERS} lists are the batch's")
    some = users[:200]
    for name, call in {
        "with reasons": lambda user: model.recommend(user, because=True),
        "ranking 10 candidates": lambda user: model.recommend(user, candidates=batch[user]),
        "a known user with a cart of 2": lambda user: model.recommend(user, history=batch[user][:2]),
        "a session of 3": lambda user: model.recommend(history=batch[user][:3]),
        "neighbours": lambda user: model.neighbors(batch[user][0]),
    }.items():
        print(f"{name}: {milliseconds(call, some)[1]}")


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        measure(Path(folder))
