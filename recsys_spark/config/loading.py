"""From a TOML file, `--set` pairs and keyword settings to checked `Settings`."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import Field, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from recsys_spark.config.settings import Settings
from recsys_spark.errors import InputError

Choices = dict[str, Any]  # by dotted key


def declared(section: Any = Settings, prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    """Every setting's dotted key and declaration."""
    for item in fields(section):
        if is_dataclass(item.default):
            yield from declared(item.default, f"{prefix}{item.name}.")
        else:
            yield prefix + item.name, item


def flatten(values: Mapping[str, Any], prefix: str = "") -> Choices:
    """Nested tables and dotted keys alike become dotted keys. A setting whose value is a table stays whole."""
    keys = dict(declared())
    flat: Choices = {}
    for name, value in values.items():
        key = prefix + name
        flat |= flatten(value, f"{key}.") if isinstance(value, Mapping) and key not in keys else {key: value}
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
            raise InputError(f"--set takes key=value, as in --set model.rank=64, but got {pair!r}.")
        key = key.strip()
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        choices[key] = text if key in textual and not isinstance(value, str) else value
    return choices


@cache
def _adapter() -> TypeAdapter[Settings]:
    return TypeAdapter(Settings)


def resolve(*layers: Mapping[str, Any]) -> Settings:
    """Check the choices and fill in the defaults. A later layer beats an earlier one."""
    keys = dict(declared())
    nested: dict[str, Any] = {}
    for layer in layers:
        for key, value in flatten(layer).items():
            table, _, entry = next(
                ((k, ".", key[len(k) + 1 :]) for k in keys if key.startswith(f"{k}.")), (key, "", "")
            )
            if table not in keys:
                raise InputError(f"Unknown setting {key!r}. Did you mean {_nearest(key, list(keys))!r}?")
            section, _, name = table.rpartition(".")
            holder = nested.setdefault(section, {}) if section else nested
            earlier = holder.get(name)
            holder[name] = {**(earlier if isinstance(earlier, dict) else {}), entry: value} if entry else value
    try:
        settings = _adapter().validate_python(nested)
    except ValidationError as error:
        raise InputError(_explain(error, list(keys))) from None
    _check_together(settings)
    return settings


def _nearest(key: str, keys: list[str]) -> str:
    same_name = [known for known in keys if known.rpartition(".")[2] == key.rpartition(".")[2].lower()]
    return difflib.get_close_matches(key.lower(), same_name or keys, n=1, cutoff=0)[0]


def _explain(error: ValidationError, keys: list[str]) -> str:
    problems: dict[tuple[str, str], list[str]] = {}
    for problem in error.errors():
        place = ".".join(map(str, problem["loc"]))
        key = next((key for key in keys if f"{place}.".startswith(f"{key}.")), place)
        problems.setdefault((key, repr(problem["input"])), []).append(problem["msg"].replace("Input should", "should"))
    return "\n".join(f"Setting {key} = {value}: {', or '.join(why)}." for (key, value), why in problems.items())


def _check_together(settings: Settings) -> None:
    if settings.rating_scale and settings.rating_scale[0] >= settings.rating_scale[1]:
        raise InputError(f"Setting rating_scale = {list(settings.rating_scale)}: should be [lowest, highest].")
    if settings.model.regularization != "auto" and settings.model.regularization <= 0:
        raise InputError(
            f"Setting model.regularization = {settings.model.regularization}: should be above 0, or 'auto'."
        )
