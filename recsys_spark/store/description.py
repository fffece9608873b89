"""model.json, and the check that a model's files are those that were saved. docs/output.md describes the format."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from recsys_spark.components.rating import main_component
from recsys_spark.data.dataset import Statistics
from recsys_spark.errors import InputError
from recsys_spark.io import jsonfile
from recsys_spark.io.jsonfile import DamagedFile
from recsys_spark.io.storage import Folder
from recsys_spark.store import inventory
from recsys_spark.store.inventory import TableFiles

FORMAT_VERSION = 3
FILE = "model.json"


@dataclass(frozen=True)
class ComponentLayout:
    facts: dict[str, Any]
    item: dict[str, int | None]  # its columns, with the width of those that are matrices
    user: dict[str, int | None]


@dataclass(frozen=True)
class Description:
    format_version: int
    settings: dict[str, Any]
    facts: Statistics
    parts: dict[str, ComponentLayout]
    tables: list[str]
    files: dict[str, TableFiles] = field(default_factory=dict)  # by table; format 1 has none
    blocks: int | None = None  # into which the users were dealt; formats 1 and 2 do not say

    def with_only(self, components: Collection[str]) -> "Description":
        """With the catalogue and these components' item tables."""
        parts = {name: layout for name, layout in self.parts.items() if name in components}
        tables = {self.item_table_of(name, column) for name, layout in parts.items() for column in layout.item}
        return replace(self, parts=parts, tables=["catalog", *sorted(tables)])

    def item_table_of(self, component: str, column: str) -> str:
        return item_table_of(component, column, self.facts.implicit)


@dataclass(frozen=True)
class _Version:
    format_version: int


def item_table_of(component: str, column: str, implicit: bool) -> str:
    is_public = component == main_component(implicit).name and column in ("mean", "factors")
    return "item_factors" if is_public else f"item_{component}"


def user_table_of(component: str, implicit: bool) -> str:
    return "user_factors" if component == main_component(implicit).name else f"user_{component}"


def is_by_item(table: str) -> bool:
    return table.startswith(("item_", "catalog"))


def read_description(folder: Folder) -> Description:
    try:
        version = jsonfile.read(folder / FILE, _Version)
        if version and version.format_version > FORMAT_VERSION:
            raise InputError(
                f"The model at {folder.uri} has format {version.format_version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade recsys-spark."
            )
        description = jsonfile.read(folder / FILE, Description)
    except DamagedFile:
        raise damaged(folder.uri, f"{FILE} is not what recsys-spark wrote.") from None
    if description is None:
        raise damaged(folder.uri, f"{FILE} is missing.")
    if fault := _fault_of_files(folder, description):
        raise damaged(folder.uri, fault)
    return _migrated(description)


def _migrated(description: Description) -> Description:
    """Formats 1 and 2 have the hand-made blend's `eras`, and one `validation` for all that was chosen."""
    parts = {name: layout for name, layout in description.parts.items() if name not in ("eras", "validation")}
    if validation := description.parts.get("validation"):
        chosen = validation.facts
        interest = {"regularization": chosen["interest.regularization"]}
        weights = {
            "head": chosen["item_based.head"],
            "regularization": chosen["item_based.regularization"],
            "link_share": max(chosen["blend"]["links"], 0.1),
        }
        parts |= {
            "interest_choice": ComponentLayout(interest, {}, {}),
            "weight_choices": ComponentLayout(weights, {}, {}),
        }
    return replace(description, parts=parts)


def damaged(uri: str, fault: str) -> InputError:
    return InputError(f"The model at {uri} is damaged: {fault} Restore it, or train again.")


def _fault_of_files(folder: Folder, description: Description) -> str | None:
    """Format 1 lists no files, but each of its tables has a row for every user or for every item."""
    items = inventory.rows_in(folder / "catalog")
    for table in description.tables:
        listed = description.files.get(table)
        rows = listed.rows if listed else items if is_by_item(table) else description.facts.users
        if fault := inventory.mismatch(folder / table, rows, listed.sizes if listed else None):
            return fault
    return None
