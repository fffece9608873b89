"""report.html: one page that needs nothing but itself."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from recsys_spark.components.model import FittedModel
from recsys_spark.lists.rules import Rules
from recsys_spark.publish import samples
from recsys_spark.publish.manifest import Manifest

_STAGES_SHOWN = 10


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
            "coverage": ("Coverage", "share of items that are in a list"),
        }
        methods = [charts.bars(*titles[metric], values, 3) for metric, values in figures.items() if values]
    elif (rehearsal := manifest.rehearsal) and rehearsal.ndcg is not None and rehearsal.chart_ndcg is not None:
        scores = {"default lists": rehearsal.ndcg, "trending": rehearsal.chart_ndcg}
        methods = [charts.bars("The rehearsal", "nDCG@10, higher is better", scores, 3)]
    else:
        methods = []
    slowest = dict(sorted(manifest.seconds_per_stage.items(), key=lambda pair: -pair[1])[:_STAGES_SHOWN])

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["count"] = "{:,}".format
    return environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).render(
        manifest=manifest,
        metrics=sorted(manifest.metrics or [], key=lambda row: -(row["ndcg"] or 0)),
        data_charts=[
            charts.spread(data.account.spread.levels, data.account.spread.counts, data.stats.implicit),
            charts.long_tail(data.catalog.counts),
        ],
        method_charts=methods,
        cost_charts=[charts.costs(part, costs) for part, costs in manifest.cost_per_sweep.items() if len(costs) > 1],
        time_chart=charts.bars("Time by stage", "seconds", slowest, 1, left=0.5),
        lists=samples.lists(model, rules),
        neighbors=samples.neighbors(model, rules),
    )
