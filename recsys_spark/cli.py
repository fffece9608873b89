"""The command line. `recsys-spark`, `python -m recsys_spark` and the scripts in jobs/ all come here."""

import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from typing import Annotated, Any

import typer

from recsys_spark import __version__, console
from recsys_spark.config import loading
from recsys_spark.config.loading import Choices
from recsys_spark.config.settings import Paths
from recsys_spark.config.stored import private_values
from recsys_spark.errors import GateFailed, InputError, StorageError, explained
from recsys_spark.io.session import SESSION_SETTINGS, command_session, with_settings
from recsys_spark.io.withholding import without_traces
from recsys_spark.redaction import for_display, hiding

_WITH_REPORT = ("run", "evaluate", "demo")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def _about(version: Annotated[bool, typer.Option("--version", help="Print the version")] = False) -> None:
    """A batch recommender on Apache Spark: predictions, similar items and lists, in Parquet."""
    if version:
        print(__version__)


def _path(name: str) -> Any:
    """The flag of a setting under `paths`. The config file may give it instead, so Typer never requires it."""
    meaning = dict(loading.declared())[f"paths.{name}"].metadata["description"]
    return typer.Option(f"--{name.replace('_', '-')}", metavar="PATH", help=meaning)


Ratings = Annotated[str | None, _path("ratings")]
Items = Annotated[str | None, _path("items")]
Test = Annotated[str | None, _path("test")]
Pairs = Annotated[str | None, _path("pairs")]
Users = Annotated[str | None, _path("users")]
Lists = Annotated[str | None, _path("lists")]
Model = Annotated[str | None, _path("model")]
WarmStart = Annotated[str | None, _path("warm_start")]
Output = Annotated[str | None, _path("output")]
Config = Annotated[str | None, typer.Option("--config", metavar="FILE", help="A TOML file of settings")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting of docs/settings.md; beats the file. May be repeated"),
]
RunId = Annotated[
    str | None,
    typer.Option(
        "--run-id", metavar="ID", help="The run's name; by default its start time. A retry with the same one resumes"
    ),
]


def command(example: str) -> Any:
    # Stray arguments are refused by `_choices` and not by Typer, which would print them, secrets and all.
    epilog = f"\b\nExample:\n  recsys-spark {example}"  # \b keeps the lines as they are
    return app.command(context_settings={"allow_extra_args": True}, epilog=epilog)


@command("run --ratings ratings.parquet --items items.parquet --output out/movies")
def run(
    context: typer.Context,
    ratings: Ratings = None,
    output: Output = None,
    items: Items = None,
    pairs: Pairs = None,
    users: Users = None,
    warm_start: WarmStart = None,
    config: Config = None,
    sets: Sets = None,
    run_id: RunId = None,
) -> None:
    """Train, and publish lists, predictions and similar items.

    Needs --ratings and --output.
    """
    _execute(context, "commands", required=["ratings", "output"])


@command("train --ratings ratings.parquet --output out/model")
def train(
    context: typer.Context,
    ratings: Ratings = None,
    output: Output = None,
    items: Items = None,
    warm_start: WarmStart = None,
    config: Config = None,
    sets: Sets = None,
    run_id: RunId = None,
) -> None:
    """Train, and publish the model only.

    Needs --ratings and --output.
    """
    _execute(context, "commands", required=["ratings", "output"])


@command("predict --model out/model --pairs pairs.parquet --output out/scores")
def predict(
    context: typer.Context,
    model: Model = None,
    pairs: Pairs = None,
    output: Output = None,
    config: Config = None,
    sets: Sets = None,
    run_id: RunId = None,
) -> None:
    """Score pairs with a saved model.

    Needs --model, --pairs and --output.
    """
    _execute(context, "commands", required=["model", "pairs", "output"])


@command("recommend --model out/model --ratings today.parquet --output out/lists")
def recommend(
    context: typer.Context,
    model: Model = None,
    output: Output = None,
    ratings: Ratings = None,
    items: Items = None,
    users: Users = None,
    config: Config = None,
    sets: Sets = None,
    run_id: RunId = None,
) -> None:
    """Make lists from a saved model.

    Needs --model and --output. Newer ratings are folded in, and --items replaces its item table, without retraining.
    """
    _execute(context, "commands", required=["model", "output"])


@command("neighbors --model out/model --set neighbors.n=20 --output out/similar")
def neighbors(
    context: typer.Context,
    model: Model = None,
    output: Output = None,
    items: Items = None,
    config: Config = None,
    sets: Sets = None,
    run_id: RunId = None,
) -> None:
    """Find similar items with a saved model.

    Needs --model and --output.
    """
    _execute(context, "commands", required=["model", "output"])


@command("evaluate --ratings ratings.parquet --output out/evaluation")
def evaluate(
    context: typer.Context,
    ratings: Ratings = None,
    output: Output = None,
    test: Test = None,
    items: Items = None,
    lists: Lists = None,
    config: Config = None,
    sets: Sets = None,
    run_id: RunId = None,
) -> None:
    """Compare the methods on held-out ratings.

    Needs --ratings and --output.
    """
    _execute(context, "evaluating", required=["ratings", "output"])


@command("tune --ratings ratings.parquet --output out/tuning")
def tune(
    context: typer.Context,
    ratings: Ratings = None,
    output: Output = None,
    items: Items = None,
    config: Config = None,
    sets: Sets = None,
    run_id: RunId = None,
) -> None:
    """Search for better settings.

    Needs --ratings and --output. The best settings on held-out ratings are written as a config file.
    """
    _execute(context, "evaluating", required=["ratings", "output"])


@command("check --ratings ratings.csv --items items.csv")
def check(
    context: typer.Context,
    ratings: Ratings = None,
    items: Items = None,
    pairs: Pairs = None,
    users: Users = None,
    config: Config = None,
    sets: Sets = None,
) -> None:
    """Check the input and the cluster, without training.

    Needs --ratings.
    """
    _execute(context, "checking", required=["ratings"])


@command("promote --output out/movies --run-id 2027-01-01")
def promote(
    context: typer.Context,
    output: Output = None,
    run_id: Annotated[str | None, typer.Option("--run-id", metavar="ID", help="The run's id, or its folder")] = None,
    config: Config = None,
    sets: Sets = None,
) -> None:
    """Roll back, or accept a run that failed a gate.

    Needs --output and --run-id. Points latest.json and the views at that run.
    """
    _execute(context, "promoting", required=["output"])


@command("demo")
def demo(
    context: typer.Context, output: Output = None, config: Config = None, sets: Sets = None, run_id: RunId = None
) -> None:
    """Try it on generated movie ratings.

    Prints a few lists and similar items by title.
    """
    _execute(context, "demo", required=[])


def _execute(context: typer.Context, module: str, required: list[str]) -> None:
    """Call the function of the command's name in a module of `pipeline`, with the flags that the context has."""
    name, module = str(context.info_name), f"recsys_spark.pipeline.{module}"
    choices = _choices(context, required)
    run_id = [context.params["run_id"]] if "run_id" in context.params else []
    # The heavy imports have waited until now, and overlap with the start of the JVM.
    imports = [module, "pandas", *(["recsys_spark.publish.charts"] if name in _WITH_REPORT else [])]
    with (
        hiding(private_values(choices)),
        _exit_status(),
        console.showing_progress(),
        command_session(imports) as spark,
        with_settings(spark, SESSION_SETTINGS),
        explained(),
    ):
        outcome = getattr(import_module(module), name)(spark, choices, *run_id)
        shown = for_display(outcome if isinstance(outcome, str) else console.summary(outcome))
    print(shown)


def _choices(context: typer.Context, required: list[str]) -> Choices:
    """Bad settings are refused here, before Spark starts."""
    if context.args:
        raise InputError(
            f"{len(context.args)} argument(s) follow no flag. Give a setting as --set key=value, in quotes."
        )
    flags = context.params
    typed = loading.from_pairs(list(flags["sets"] or []))
    choices = (loading.from_file(flags["config"]) if flags["config"] else {}) | typed
    for path in (field.name for field in fields(Paths)):
        key = f"paths.{path}"
        if path not in flags and key in typed:
            raise InputError(f"`{context.info_name}` cannot use {key}. Leave it out.")
        if path not in flags:  # so that one config file can serve several commands
            choices.pop(key, None)
        elif flags[path] is not None:
            choices[key] = flags[path]
        if choices.get(key) == "" or (path in required and not choices.get(key)):
            flag = path.replace("_", "-")
            raise InputError(f"`{context.info_name}` needs a path for --{flag} (or {key} in the config file).")
    if "model" in flags:  # values are checked later, together with the model's own
        loading.nested(choices)
        loading.resolve({key: value for key, value in choices.items() if key.startswith("paths.")})
    else:
        loading.resolve(choices)
    return choices


def main(arguments: list[str] | None = None) -> None:
    warnings.filterwarnings("ignore", message="PySpark does not yet fully support pandas")
    with _exit_status(), without_traces():
        try:
            app(arguments, prog_name="recsys-spark")
        except SystemExit as stop:
            if stop.code:  # success returns, since Databricks takes any SystemExit for a failure
                raise


@contextmanager
def _exit_status() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        _stop(2, f"Error: {error}")
    except GateFailed as error:
        _stop(3, str(error))
    except StorageError as error:
        _stop(1, f"Error: {error}")
    except Exception:
        _stop(1, traceback.format_exc())


def _stop(status: int, message: str) -> None:
    print(for_display(message), file=sys.stderr)
    sys.exit(status)
