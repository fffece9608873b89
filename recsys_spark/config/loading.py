"""From a TOML file, `--set` pairs and keyword settings to checked `Settings`."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from functools import cache, reduce
from pathlib import Path
from typing import Any, get_origin

from pydantic import TypeAdapter, ValidationError

from recsys_spark.config.settings import Settings
from recsys_spark.config.stored import is_private
from recsys_spark.errors import InputError
from recsys_spark.redaction import HIDDEN

Choices = dict[str, Any]  # by dotted key

_AUTO_OR_POSITIVE = {f"{section}.regularization": 10**12 for section in ("model", "interest", "item_based")} | {
    "item_based.head": 20_000
}


def declared(section: Any = Settings, prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    """Every setting's dotted key and declaration."""
    for item in fields(section):
        if is_dataclass(item.type):
            yield from declared(item.type, f"{prefix}{item.name}.")
        else:
            yield prefix + item.name, item


def flatten(values: Mapping[str, Any], prefix: str = "") -> Choices:
    """Nested tables and dotted keys alike become dotted keys."""
    flat: Choices = {}
    for name, value in values.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def from_file(path: str | Path) -> Choices:
    try:
        return flatten(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The config file {path} is not UTF-8. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"The config file {path} is not valid TOML: {error}. Text needs quotes, and Windows paths single quotes."
        ) from None


def from_pairs(pairs: list[str]) -> Choices:
    """`key=value` pairs. A value is TOML where it parses as such, and otherwise text."""
    choices: Choices = {}
    textual = {key for key, item in declared() if item.type in (str, str | None)}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            name = re.split(r"[^\w.]", pair)[0]  # what follows it may be a secret
            raise InputError(f"--set takes key=value, as in --set model.rank=64, but {name!r} is not followed by =.")
        key = key.strip()
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        choices[key] = text if key in textual and not isinstance(value, str) else value
    return flatten(choices)


@cache
def _adapter() -> TypeAdapter[Settings]:
    return TypeAdapter(Settings)


def _pairs_as_table(choices: Choices) -> Choices:
    """`rules.match` may also be a list, of pairs or of names that both tables use."""
    if not isinstance(match := choices.get("rules.match"), list | tuple):
        return choices
    pairs = [(entry, entry) if isinstance(entry, str) else entry for entry in match]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        raise InputError(
            f'Setting rules.match = {match!r}: give pairs of columns, as in rules.match.region = "region".'
        )
    return choices | {"rules.match": dict(pairs)}


def nested(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The choices by section. A later layer beats an earlier one, and replaces a table such as `tune.grid` whole."""
    keys = dict(declared())
    tables = [key for key, item in keys.items() if get_origin(item.type) is dict]
    chosen: Choices = {}
    for layer in layers:
        if not isinstance(layer, Mapping):
            raise InputError(f"Settings must be a dict, not {layer!r}. Give a TOML file as config=...")
        entries: dict[str, Choices] = {}
        for key, value in flatten(_pairs_as_table(flatten(layer))).items():
            if table := next((table for table in tables if key.startswith(f"{table}.")), None):
                entries.setdefault(table, {})[key.removeprefix(f"{table}.")] = value
            elif key in keys:
                chosen[key] = value
            else:
                raise InputError(f"Unknown setting {key!r}. Did you mean {_nearest(key, list(keys))!r}?")
        chosen |= entries
    sections: dict[str, Any] = {}
    for key, value in chosen.items():
        *path, name = key.split(".")
        reduce(lambda holder, section: holder.setdefault(section, {}), path, sections)[name] = value
    return sections


def resolve(*layers: Mapping[str, Any]) -> Settings:
    """Check the choices and fill in the defaults."""
    try:
        settings = _adapter().validate_python(nested(*layers))
    except ValidationError as error:
        raise InputError(_explain(error, list(dict(declared())))) from None
    _check_together(settings)
    return settings


def _nearest(key: str, keys: list[str]) -> str:
    same_name = [known for known in keys if known.rpartition(".")[2] == key.rpartition(".")[2].lower()]
    return difflib.get_close_matches(key.lower(), same_name or keys, n=1, cutoff=0)[0]


def _reworded(message: str) -> str:
    return re.sub("a valid (tuple|list)", "a list in brackets, as in [1, 2] or ['a', 'b']", message).replace(
        "Input should", "should"
    )


def _explain(error: ValidationError, keys: list[str]) -> str:
    problems: dict[tuple[str, str], list[str]] = {}
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        key = next((key for key in keys if f"{place}.".startswith(f"{key}.")), place)
        value = HIDDEN if is_private(key) else repr(problem["input"])
        problems.setdefault((key, value), []).append(_reworded(problem["msg"]))
    return "\n".join(f"Setting {key} = {value}: {', or '.join(why)}." for (key, value), why in problems.items())


def _check_together(settings: Settings) -> None:
    if settings.rating_scale and settings.rating_scale[0] >= settings.rating_scale[1]:
        raise InputError(f"Setting rating_scale = {list(settings.rating_scale)}: should be [lowest, highest].")
    given = flatten(settings.as_dict())
    for key, most in _AUTO_OR_POSITIVE.items():
        if given[key] != "auto" and not 0 < given[key] <= most:
            raise InputError(f"Setting {key} = {given[key]}: should be above 0 and at most {most:,}, or 'auto'.")
    hybrid, rules = settings.hybrid, settings.rules
    if len(set(hybrid.methods)) < len(hybrid.methods):
        raise InputError(f"Setting hybrid.methods = {list(hybrid.methods)}: name each method once.")
    if isinstance(hybrid.weights, tuple) and (
        len(hybrid.weights) != len(hybrid.methods) or not any(hybrid.weights) or min(hybrid.weights) < 0
    ):
        raise InputError(
            f"Setting hybrid.weights = {list(hybrid.weights)}: give one weight, 0 or more and not all 0, for each of "
            f"hybrid.methods, which is {list(hybrid.methods)}."
        )
    if hybrid.weights == "learned" and settings.recommend.method == "mixed":
        raise InputError("Only the weighted hybrid can learn its weights. Give hybrid.weights as numbers for `mixed`.")
    if (rules.category_column is None) != (rules.max_per_category is None):
        raise InputError("Set both rules.category_column and rules.max_per_category, or neither.")
    if rules.allow_seen and rules.hide_seen_days:
        raise InputError("rules.allow_seen allows seen items at once. For rules.hide_seen_days, set it to false.")
    if settings.columns.event and settings.feedback == "explicit":
        raise InputError("Kinds of event are implicit feedback. Set either columns.event or feedback = 'explicit'.")
    if settings.recommend.group_by and (
        rules.category_column or settings.recommend.diversity or settings.recommend.new_item_share
    ):
        raise InputError(
            "recommend.group_by shapes the lists itself. Unset recommend.diversity, recommend.new_item_share and "
            "rules.category_column."
        )
    if settings.model.like_mllib and settings.model.regularization == "auto":
        raise InputError("model.like_mllib is for a fixed λ. Set model.regularization to MLlib's regParam.")
    if settings.interest.per_rating and settings.interest.regularization == "auto":
        raise InputError("interest.per_rating is for a fixed λ. Set interest.regularization to MLlib's regParam.")
    if settings.model.learning_rate and settings.model.solver != "gradient":
        raise InputError("model.learning_rate is for model.solver = 'gradient'. Set that too, or leave the rate unset.")
