"""Settings as they are written down. No value of a reader option or of `input.filter` ever is."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from recsys_spark.config.settings import RULE_TABLES, Settings
from recsys_spark.errors import InputError
from recsys_spark.redaction import HIDDEN, without_credentials

_READERS = ("ratings", "items", "others")
_OF_ONE_RUN = ("paths", "input", "gates", "publish", "engine")  # a model does not bring these along
_SQL_LITERAL = re.compile(r"'((?:[^'\\]|\\.)*)'|\"((?:[^\"\\]|\\.)*)\"|\b(\d+)\b")
_DIGEST_ROUNDS = 50_000  # slow on purpose, so that a digest is no quick way to guess a password


def is_private(key: str) -> bool:
    return bool(re.match(rf"input\.(filter$|({'|'.join(_READERS)})\.options(\.|$))", key))


def private_values(choices: Mapping[str, Any]) -> Iterator[str]:
    """What must not be shown of settings by dotted key: the private values, and the parts that get quoted alone."""
    for key, value in choices.items():
        if is_private(key) and value is not None and str(value).lower() not in ("true", "false"):
            yield str(value)
            for literal in _SQL_LITERAL.findall(str(value)):
                yield "".join(literal)


def _digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True).encode()
    return hashlib.pbkdf2_hmac("sha256", text, b"recsys-spark", _DIGEST_ROUNDS).hex()[:12]


def shown_location(location: Any) -> Any:
    return without_credentials(location) if isinstance(location, str) else location


def for_manifest(settings: Settings) -> dict[str, Any]:
    sections = settings.as_dict()
    given = sections["input"]
    given["filter"] = given["filter"] and {"digest": _digest(given["filter"])}
    for reader in (given[name] for name in _READERS):
        options = reader["options"]
        reader["options"] = options and {"names": sorted(options), "digest": _digest(options)}
    sections["paths"] = {name: shown_location(path) for name, path in sections["paths"].items()}
    sections["rules"] |= {name: shown_location(sections["rules"][name]) for name in RULE_TABLES}
    sections["engine"]["scratch"] = shown_location(sections["engine"]["scratch"])
    return sections


def for_model(settings: Settings) -> dict[str, Any]:
    """As they are, but for a password in the URI of a rule's table, which `require_credentials` asks for again."""
    sections = {name: section for name, section in settings.as_dict().items() if name not in _OF_ONE_RUN}
    sections["rules"] |= {name: shown_location(sections["rules"][name]) for name in RULE_TABLES}
    return sections


def require_credentials(location: str, table: str) -> None:
    if HIDDEN in location and without_credentials(location) == location:
        raise InputError(f"rules.{table} was saved without the credentials in its URI. Give the setting again.")


def for_config_file(choices: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The choices that may be written, and the keys of those that may not."""
    withheld = [key for key, value in choices.items() if is_private(key) or shown_location(value) != value]
    return {key: value for key, value in choices.items() if key not in withheld}, withheld
