"""report.html: one page that needs nothing but itself."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from recsys_spark.components.model import FittedModel
from recsys_spark.lists.rules import Rules
from recsys_spark.publish import samples
from recsys_spark.publish.manifest import Manifest

# The log's stages, by a word in their names, as the steps that a user knows. All others are training.
_STEPS = {
    "opening": "Reading the input",
    "reading": "Reading the input",
    "splitting": "Reading the input",
    "executors": "Checking the cluster",
    "making": "Making lists",
    "predicting": "Making lists",
    "neighbours": "Finding similar items",
    "measuring": "Measuring",
    "writing": "Writing the output",
    "saving": "Writing the output",
    "profiling": "Writing the output",
}
_METHODS = {"auto": "auto (the default)", "popular": "popular items", "new_item": "new items"}
_MODELS = {"rating": "Training error: predicted ratings", "interest": "Training error: who picks what"}


def page(model: FittedModel, rules: Rules, manifest: Manifest) -> str:
    from recsys_spark.publish import charts  # matplotlib takes a second to import, which other commands are spared

    data, n = model.data, model.settings.recommend.n
    assert data.account is not None
    overall = [row for row in manifest.metrics or [] if row["users"] == "all"]
    if overall:
        figures = {
            metric: {r["method"]: r[metric] for r in overall if r[metric] is not None}
            for metric in ("ndcg", "coverage")
        }
        titles = {
            "ndcg": ("List quality", f"nDCG@{n}, higher is better"),
            "coverage": ("How much of the catalogue is shown", "share of items that are in a list"),
        }
        methods = [charts.bars(*titles[metric], values, 3) for metric, values in figures.items() if values]
    elif (rehearsal := manifest.rehearsal) and rehearsal.ndcg is not None and rehearsal.chart_ndcg is not None:
        scores = {"our lists": rehearsal.ndcg, "trending items": rehearsal.chart_ndcg}
        methods = [charts.bars("List quality on held-out ratings", "nDCG@10, higher is better", scores, 3)]
    else:
        methods = []
    churn = manifest.changes.churn if manifest.changes else None
    by_new_share = [{f"{name} new": 100 * share for name, share in churn.lists_by_new_share.items()}] if churn else []

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["count"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["method"] = lambda name: _METHODS.get(name, name)
    return environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).render(
        manifest=manifest,
        metrics=sorted(manifest.metrics or [], key=lambda row: -(row["ndcg"] or 0)),
        data_charts=[
            charts.spread(data.account.spread.levels, data.account.spread.counts, data.stats.implicit),
            charts.long_tail(data.catalog.counts),
        ],
        method_charts=methods,
        cost_charts=[
            charts.costs(title, costs)
            for part, title in _MODELS.items()
            if len(costs := manifest.cost_per_sweep.get(part, [])) > 1
        ],
        churn_charts=[
            charts.bars("How much of each list is new", "% of users", shares, 0, by_size=False)
            for shares in by_new_share
        ],
        time_chart=charts.bars("Where the time went", "seconds", _seconds_by_step(manifest), 1, left=0.3),
        lists=samples.lists(model, rules),
        neighbors=samples.neighbors(model, rules),
    )


def _seconds_by_step(manifest: Manifest) -> dict[str, float]:
    steps: dict[str, float] = {}
    for stage, seconds in manifest.seconds_per_stage.items():
        step = next((_STEPS[word] for word in stage.split() if word in _STEPS), "Training")
        steps[step] = steps.get(step, 0) + seconds
    return steps
