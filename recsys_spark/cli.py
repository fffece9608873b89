"""The command line. `recsys-spark`, `python -m recsys_spark` and the scripts in jobs/ all come here."""

import inspect
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import pyspark
import typer

from recsys_spark import __version__, console
from recsys_spark.config import loading
from recsys_spark.config.stored import private_values
from recsys_spark.errors import GateFailed, InputError, StorageError, explained
from recsys_spark.redaction import for_display, hiding
from recsys_spark.session import SESSION_SETTINGS, command_session, with_settings

_WITH_REPORT = ("run", "evaluate", "demo")

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _about(version: Annotated[bool, typer.Option("--version", help="Print the version")] = False) -> None:
    """A batch recommender on Apache Spark: predictions, similar items and lists, in Parquet."""
    if version:
        print(__version__)


def _option(name: str, kind: Any, flag: str, metavar: str, meaning: str) -> inspect.Parameter:
    annotation = Annotated[kind | None, typer.Option(flag, metavar=metavar, help=meaning)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _register(function: str, required: str, optional: str, summary: str) -> None:
    """Add a function of `pipeline` as a command, whose path flags are the named settings under `paths`."""
    # The heavy imports wait until the command runs, and then overlap with the start of the JVM.
    module, _, command = f"recsys_spark.pipeline.{function}".rpartition(".")
    imports = [module, "pandas", *["recsys_spark.publish.charts"] * (command in _WITH_REPORT)]

    def invoke(config: str | None, pairs_set: list[str] | None, run_id: str | None = None, **paths: str | None) -> None:
        choices = (loading.from_file(config) if config else {}) | loading.from_pairs(pairs_set or [])
        unused = [key for key in meanings if key.startswith("paths.") and key.removeprefix("paths.") not in paths]
        choices = {key: value for key, value in choices.items() if key not in unused}
        choices |= {f"paths.{name}": path for name, path in paths.items() if path is not None}
        settings = loading.resolve({key: value for key, value in choices.items() if key.startswith("paths.")})
        # Refuse a bad setting before Spark starts. With a saved model, values are checked together with its own.
        (loading.nested if "model" in paths else loading.resolve)(choices)
        for name in paths:
            if getattr(settings.paths, name) == "" or (name in required.split() and not getattr(settings.paths, name)):
                raise InputError(f"`{command}` needs a path for --{name} (or paths.{name} in the config file).")
        with (
            hiding(private_values(choices)),
            _exit_status(),
            console.showing_progress(),
            command_session(imports) as spark,
            with_settings(spark, SESSION_SETTINGS),
            explained(),
        ):
            outcome = getattr(import_module(module), command)(spark, choices, *[run_id] * ("output" in paths))
            shown = for_display(outcome if isinstance(outcome, str) else console.summary(outcome))
        print(shown)

    meanings = {key: item.metadata["description"] for key, item in loading.declared()}
    options = [
        _option(
            name,
            str,
            f"--{name.replace('_', '-')}",
            "PATH",
            meanings[f"paths.{name}"] + "  [required]" * (name in required.split()),
        )
        for name in f"{required} {optional}".split()
    ]
    options += [
        _option("config", str, "--config", "FILE", "A TOML file of settings"),
        _option("pairs_set", list[str], "--set", "KEY=VALUE", "One setting; beats the file. May be repeated"),
    ]
    if "output" in required + optional:
        options.append(_option("run_id", str, "--run-id", "ID", "The run's name; by default its start time"))
    invoke.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    invoke.__annotations__ = {option.name: option.annotation for option in options}
    app.command(command, help=summary)(invoke)


_register(
    "commands.run",
    "ratings output",
    "items pairs users warm_start",
    "Everything: train, predict, find neighbours and make lists.",
)
_register("commands.train", "ratings output", "items warm_start", "Train, and publish the model only.")
_register("commands.predict", "model pairs output", "", "Score pairs with a saved model.")
_register(
    "commands.recommend",
    "model output",
    "ratings users",
    "Make lists from a saved model. Newer ratings are merged with its history and folded in, without retraining.",
)
_register("commands.neighbors", "model output", "", "Find similar items with a saved model.")
_register("evaluating.evaluate", "ratings output", "test items", "Compare the methods on held-out ratings.")
_register(
    "evaluating.tune",
    "ratings output",
    "items",
    "Search settings on held-out ratings, and write the best as a config file.",
)
_register(
    "checking.check", "ratings", "items pairs users", "Check the input, the settings and the executors. Trains nothing."
)
_register(
    "promoting.promote",
    "output",
    "",
    "Point latest.json at a whole run: roll back, or accept a run that failed a gate.",
)
_register("demo.demo", "", "output", "Run on generated movie ratings, and print a few lists and neighbours by title.")


def main(arguments: list[str] | None = None) -> None:
    warnings.filterwarnings("ignore", message="PySpark does not yet fully support pandas")
    if not pyspark.__version__.startswith("3."):
        from pyspark.logger import PySparkLogger

        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):  # they repeat each error, with its trace
            PySparkLogger.getLogger(name).disabled = True
    with _exit_status():
        app(arguments, prog_name="recsys-spark")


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
