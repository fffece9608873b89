"""Time each feature for shops beside the default lists, on 9 million events: python -m benchmarks.features lists."""

import argparse
import logging

from pyspark.sql import functions as sf

from benchmarks import harness, mllib
from benchmarks.harness import drain, timed
from recsys_spark import Recommender

SHOP = {"events.guests": True, "columns.basket": "order_id"}


def as_events(ratings):
    """The best rated become purchases, of which some are refunded and some bought again. One row in 20 is a guest's."""
    luck, rating = sf.abs(sf.hash("user_id", "item_id")) % 100, sf.col("rating")
    kind = sf.when(rating >= 4, "purchase").when(rating >= 3.5, "cart").when(rating > 1, "view").otherwise("dislike")
    events = ratings.select(
        sf.when(luck >= 5, sf.col("user_id")).alias("user_id"),
        "item_id",
        "timestamp",
        kind.alias("event"),
        sf.when(rating >= 4, sf.concat_ws("-", "user_id", (sf.col("timestamp") / 3e6).cast("int"))).alias("order_id"),
    )
    later = events.where("event = 'purchase'").where(luck >= 90).withColumn("timestamp", sf.col("timestamp") + 10**6)
    later = later.withColumn("event", sf.when(luck >= 98, "refund").otherwise("purchase"))
    return events.union(later.where(f"timestamp <= {ratings.agg(sf.max('timestamp')).first()[0]}"))


def lists(options, scratch):
    spark, data = mllib.session(options.master), harness.data(options.data)

    def stored(name, frame):
        frame.write.parquet(str(scratch / name))
        return spark.read.parquet(str(scratch / name))

    ratings = spark.read.parquet(str(data.train))
    events = stored("events", as_events(ratings))
    known = spark.read.parquet(str(data.items)).withColumn("region", (sf.col("item_id") % 5).cast("string"))
    items = stored("items", known.union(known.where("item_id % 20 = 0").withColumn("item_id", -sf.col("item_id"))))
    today = stored(
        "today",
        items.where("item_id % 50 <> 1").union(known.limit(500).withColumn("item_id", sf.col("item_id") + 10**6)),
    )
    users = stored("users", ratings.select("user_id").distinct().withColumn("region", sf.col("user_id") % 5))
    steps = spark.range(50).withColumnRenamed("id", "step")
    own = stored(
        "own", users.crossJoin(steps).selectExpr("user_id", "1 + pmod(user_id + 199 * step, 10000) as item_id")
    )

    seconds, model = timed(Recommender(SHOP).fit, events, items)
    harness.row("training, with baskets", seconds)
    drain(model.recommend(users.limit(1000)))
    works = {
        "default lists": model.recommend,
        "each user's own 50 candidates": lambda: model.recommend(allowed_items=own),
        "rules.match, 5 regions": lambda: model.recommend(users, settings={"rules.match.region": "region"}),
        "3 groups by genre": lambda: model.recommend(settings={"recommend.group_by": "genres"}),
        "a fifth for new items": lambda: model.recommend(settings={"recommend.new_item_share": 0.2}),
        "today's items": lambda: model.recommend(items=today),
        "audiences of all items": lambda: model.table("audiences"),
        "bought together": lambda: model.table("also_liked"),
    }
    usual = None
    for name, work in works.items():
        seconds = timed(lambda work=work: drain(work()))[0]
        usual = usual or seconds
        harness.row(name, seconds, f"{seconds / usual:.1f}")
    # These have a ranker of their own, which the call trains in place of the usual one.
    for name, settings in {
        "buy it again": {"rules.allow_seen": True},
        "hidden for 30 days": {"rules.hide_seen_days": 30},
    }.items():
        seconds = timed(drain, model.recommend(settings=settings))[0]
        harness.row(name, seconds, f"{seconds / usual:.1f}")
    spark.stop()


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("recsys_spark").setLevel(logging.INFO)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="9m", help=harness.data.__doc__)
    harness.perform({"lists": lists}, parser)
