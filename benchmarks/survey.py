"""Time every command and method once: python -m benchmarks.survey WORK ... --data DATA."""

import argparse

from benchmarks import harness, mllib
from benchmarks.harness import command, drain, process, row, timed
from recsys_spark import Recommender, RecommenderModel
from recsys_spark.config import loading
from recsys_spark.methods.registry import METHOD_NAMES, method_named


def commands(options, scratch, submit=None):
    data = harness.data(options.data)
    tables, model = {"ratings": data.train, "items": data.items}, scratch / "run"
    paths = {"run": tables, "train": tables, "predict": {"model": model, "pairs": data.test}}
    paths |= {"recommend": {"model": model}, "neighbors": {"model": model}}
    paths |= {"check": tables | {"output": None}, "evaluate": tables, "tune": tables}
    for name in options.commands or paths:
        row(
            name,
            process(command(name, loading.from_pairs(options.set), submit, **{"output": scratch / name} | paths[name])),
        )


def submitted(options, scratch):
    commands(options, scratch, ["--master", options.master])


def api(options, scratch):
    """Each method's time includes training whatever `fit` had no need of."""
    spark = mllib.session(options.master)
    train, test, items = (path and spark.read.parquet(str(path)) for path in harness.data(options.data))
    seconds, model = timed(Recommender(loading.from_pairs(options.set)).fit, train, items)
    row("fit", seconds)
    choices = {
        method: {"recommend.method": method} for method in METHOD_NAMES if method_named(method).suits(model.fitted)
    }
    choices |= {
        f"item_based, {name}": {"recommend.method": "item_based", "item_based.similarity": name}
        for name in ("cosine", "distance")
    }
    for name, settings in choices.items():
        row(f"recommend: {name}", timed(lambda s=settings: drain(model.recommend(settings=s)))[0])
    calls = {
        "predict": lambda: drain(model.predict(test)),
        "neighbors": lambda: drain(model.neighbors()),
        "table: also_liked": lambda: drain(model.table("also_liked")),
        "fold_in": lambda: model.fold_in(test),
        "save": lambda: model.save(scratch / "model"),
        "load": lambda: RecommenderModel.load(spark, scratch / "model").close(),
    }
    for name, call in calls.items():
        row(name, timed(call)[0])
    model.close()
    spark.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="9m", help=harness.data.__doc__)
    parser.add_argument("--commands", nargs="+", help="only these; those that need a model must come after run")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting")
    harness.perform({"api": api, "cli": commands, "submit": submitted}, parser)
