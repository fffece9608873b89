"""Quality gates: what must hold of a run before readers are pointed to it."""

from collections.abc import Iterator
from typing import Any

from recsys_spark.config.settings import Gates
from recsys_spark.progress import log

Manifest = dict[str, Any]
_ENOUGH_USERS = 100


def needs_held_out(gates: Gates) -> bool:
    return any(
        limit is not None for limit in (gates.max_rmse, gates.min_ndcg, gates.max_rmse_rise, gates.max_ndcg_drop)
    )


def failures(gates: Gates, now: Manifest, before: Manifest | None) -> list[str]:
    """`before` is the manifest of the latest run."""
    failed = []
    for name, value, what in _measures(now, before or {}):
        limit = getattr(gates, name)
        if limit is not None and value is not None and (value < limit if name.startswith("min") else value > limit):
            failed.append(f"{what} is {value:.4g}, and gates.{name} is {limit:g}")
    return failed


def _drop(now: float | None, before: float | None) -> float | None:
    return 1 - now / before if now is not None and before else None


def _measures(now: Manifest, before: Manifest) -> Iterator[tuple[str, float | None, str]]:
    if now["command"] in ("run", "train") and before:
        rows, earlier = now["rows"]["used"], before["rows"]["used"]
        yield "max_row_drop", _drop(rows, earlier), f"the fall in ratings, from {earlier:,} to {rows:,},"
    if lists := now.get("lists"):
        users = max(lists["users"], 1)
        yield "max_users_without_list", lists["users_without_list"] / users, "the share of users without a list"
        yield "max_unknown_users", lists["unknown_users"] / users, "the share of users that the model does not know"
        yield "min_coverage", lists["coverage"], "coverage"
        if before:
            yield (
                "max_row_drop",
                None if lists["users"] else 1.0 * bool(before["lists"]["users"]),
                "the fall in users asked for",
            )
            alike = all(now["settings"][key] == before["settings"].get(key) for key in ("recommend", "hybrid", "rules"))
            if alike and lists["users"] >= max(_ENOUGH_USERS, before["lists"]["users"] / 2):
                yield "max_coverage_drop", _drop(lists["coverage"], before["lists"]["coverage"]), "the fall in coverage"
    if held := now.get("held_out"):
        earlier_held = before.get("held_out") or {}
        log.info("Held-out figures: %s", held)
        if not earlier_held:
            log.info("The latest run has no held-out figures to compare them with")
        yield "max_rmse", held["rmse"], "the held-out RMSE"
        yield "min_ndcg", held["ndcg"] or 0.0, "the held-out nDCG"
        rmse_drop = _drop(held["rmse"], earlier_held.get("rmse"))
        yield "max_rmse_rise", rmse_drop and -rmse_drop, "the rise in held-out RMSE"
        yield "max_ndcg_drop", _drop(held["ndcg"], earlier_held.get("ndcg")), "the fall in held-out nDCG"
