"""Which of a table's columns is the user, the item and so on."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from recsys_spark.config.settings import Settings
from recsys_spark.errors import InputError

PROBLEM = "_recsys_problem"  # a reader's reason why a row is unusable; marks the tables that we decoded from text
STANDARD = {"user": "user_id", "item": "item_id"} | {
    role: role for role in ("rating", "timestamp", "position", "event", "count", "basket", "title", "rank")
}
RATINGS = ("ratings", "test")
_USUAL = {
    "user": "user uid useridx customer customerid memberid visitorid reviewerid clientid accountid",
    "item": "item iid itemidx movie movieid filmid product productid sku asin isbn bookid articleid songid trackid "
    "artistid animeid gameid videoid businessid contentid",
    "rating": "ratings bookrating movierating userrating itemrating productrating",
    "timestamp": "time ts date datetime eventtime eventts ratedat createdat unixtime unixreviewtime ratingtimestamp",
    "position": "",
    "event": "eventtype eventname action actiontype",
    "count": "quantity qty",  # of an event's items
    "basket": "",
    "rank": "ranking position place",
    "title": "movietitle booktitle itemtitle producttitle name itemname productname",
}
_OTHER_ROLES = {"items": ("title",), "lists": ("rank",), "allowed_items": ("user",)}
_COUNTS = "count counts plays playcount clicks views quantity qty"


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def id_roles(table: str) -> tuple[str, ...]:
    return ("user",) if table == "users" else ("item",) if table.endswith("items") else ("user", "item")


def all_roles(table: str) -> tuple[str, ...]:
    optional = (
        ("rating", "timestamp", "position", "event", "count", "basket")
        if table in RATINGS
        else _OTHER_ROLES.get(table, ())
    )
    return (*id_roles(table), *optional)


def spellings(role: str) -> list[str]:
    """The standard and usual names of a role in lower case, as headers commonly write them."""
    usual = [plain(STANDARD[role]), *_USUAL[role].split()]
    return sorted({re.sub(r"(?<=..)id$", f"{gap}id", name) for name in usual for gap in ("", "_", "-", " ")})


def following(settings: Settings, rating_columns: Mapping[str, str], table: str) -> Settings:
    """The settings for reading a table that refers to the ratings: it prefers the id columns that they use."""
    if table in RATINGS:
        return settings
    user, item = (getattr(settings.columns, role) or rating_columns.get(role) for role in ("user", "item"))
    return replace(settings, columns=replace(settings.columns, user=user, item=item))


def _chosen(role: str, settings: Settings) -> str | None:
    return None if role == "count" else getattr(settings.columns, role)


def candidates(names: Sequence[str], role: str, table: str, settings: Settings) -> list[str]:
    """The columns that fit best: the setting, else the standard name, else a usual one. Case and punctuation aside."""
    chosen = _chosen(role, settings)
    if chosen == "" or (role == "basket" and not chosen):
        return []
    if role == "count" and (
        settings.columns.rating
        or not candidates(names, "event", table, settings)
        or candidates(names, "rating", table, settings)
    ):
        return []
    if chosen and chosen in names:
        return [chosen]
    usual = _USUAL[role].split() + _COUNTS.split() * (role == "rating" and settings.feedback == "implicit")
    tiers = [[plain(STANDARD[role])], usual] + [["id"]] * (id_roles(table) == (role,))
    if chosen:  # a setting for the ratings need not fit the tables that only refer to them
        tiers = [[plain(chosen)]] + tiers * (role in ("user", "item") and table not in RATINGS)
    return next((found for tier in tiers if (found := [name for name in names if plain(name) in tier])), [])


def roles(names: Sequence[str], table: str, settings: Settings) -> dict[str, str]:
    """The column of each role that the table has."""
    found: dict[str, str] = {}
    for role in all_roles(table):
        fitting, chosen = candidates(names, role, table, settings), _chosen(role, settings)
        if len(fitting) == 1 and fitting[0] in found.values():
            raise InputError(
                f"Column {fitting[0]!r} of the {label(table)} is given two roles. Check the settings under `columns`."
            )
        if len(fitting) == 1:
            found[role] = fitting[0]
        elif fitting or role in (*id_roles(table), "rank") or (chosen and role not in ("user", "basket")):
            fault = f"several columns that could be the {role}: {listed(fitting)}" if fitting else f"no {role} column"
            fault += f" named {chosen!r}" if chosen and not fitting else ""
            raise InputError(
                f"The {label(table)} have {fault}. Their columns are {listed(names)}. {how_to_name([role], table)}"
            )
    return found


def how_to_name(missing: Sequence[str], table: str) -> str:
    keys = " and ".join(f"columns.{'rating' if role == 'count' else role}" for role in missing)
    if table in RATINGS or {"title", "rank"} & set(missing):
        return f"Set {keys} to the right name."
    # The setting also applies to the ratings, so a name that only this table has would fail there.
    return f"Give the id column the name that it has in the ratings, and set {keys} if that name is unusual."


def matched(place: int) -> str:
    """The standard name of a column of the users that `rules.match` names."""
    return f"match_{place}"


def label(table: str) -> str:
    return "test ratings" if table == "test" else table.replace("_", " ")


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30]) + (", ..." if len(names) > 30 else "")
