"""Prints docs/settings.md: python -m recsys_spark.config.page."""

import json
from dataclasses import MISSING
from typing import Literal, get_args, get_origin

from recsys_spark.config.loading import declared

_HEAD = """# Settings

Give settings in a TOML file (`--config FILE`), one at a time (`--set model.rank=64`) or, in Python, as a dict.
A path flag beats `--set`, which beats the file, which beats the settings that a saved model brings.
`make docs` writes this page from the settings' declarations.

| key | default | meaning | values |
|---|---|---|---|
"""
_LIMITS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def page() -> str:
    rows = []
    for key, item in declared():
        literals = [kind for kind in (item.type, *get_args(item.type)) if get_origin(kind) is Literal]
        values = [f"`{value}`" for kind in literals for value in get_args(kind)]
        values += [f"{sign} {item.metadata[name]:,}" for name, sign in _LIMITS.items() if name in item.metadata]
        default = "" if item.default in (None, MISSING) else f"`{json.dumps(item.default)}`"
        meaning = item.metadata["description"].replace("|", "\\|")
        rows.append(f"| `{key}` | {default} | {meaning} | {', '.join(values)} |\n")
    return _HEAD + "".join(rows)


if __name__ == "__main__":
    print(page(), end="")
