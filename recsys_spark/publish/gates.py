"""Quality gates: what must hold of a run before readers are pointed to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log2
from statistics import median_low

import numpy as np

from recsys_spark.config.settings import Gates
from recsys_spark.publish.changes import Churn
from recsys_spark.publish.profile import Profile, RatingsProfile

_ENOUGH_USERS, _ENOUGH_RATINGS, _ENOUGH_ITEMS = 100, 1000, 20  # among fewer, shares swing by chance


@dataclass(frozen=True)
class Baseline:
    """A published run, as later runs are compared with it."""

    run_id: str
    started: str
    profile: Profile
    agreement: dict[str, float]  # with the runs before it: how alike one night and the next usually are


@dataclass(frozen=True)
class Measure:
    gate: str  # its setting under `gates`
    subject: str
    value: float | None
    detail: str = ""

    def complaint(self, gates: Gates) -> str | None:
        limit = getattr(gates, self.gate)
        if isinstance(limit, bool):
            return f"{self.subject}{self.detail}, and gates.{self.gate} is true" if limit and self.value else None
        if limit is None or self.value is None:
            return None
        if self.value < limit if self.gate.startswith("min") else self.value > limit:
            return f"{self.subject}{self.detail} is {self.value:.4g}, and gates.{self.gate} is {limit:g}"
        return None


def needs_held_out(gates: Gates) -> bool:
    limits = gates.max_rmse, gates.min_ndcg, gates.max_rmse_rise, gates.max_ndcg_drop
    return any(limit is not None for limit in limits)


def failures(gates: Gates, now: Profile, recent: Sequence[Baseline], churn: Churn | None = None) -> list[str]:
    """A change counts if it shows against most of the recent runs, so one odd night decides nothing."""
    failed = [measure.complaint(gates) for measure in (*_limits(now), *_agreement_drops(now, recent))]
    if churn:
        failed.append(Measure("max_churn", "the mean share of a list that is new", churn.new_share).complaint(gates))
    by_subject: dict[str, list[str | None]] = {}
    for baseline in recent:
        for measure in _changes(now, baseline.profile):
            if measure.value is not None:
                by_subject.setdefault(measure.subject, []).append(measure.complaint(gates))
    for complaints in by_subject.values():
        raised = [complaint for complaint in complaints if complaint]
        if len(raised) > len(complaints) / 2:
            failed.append(raised[-1])
    return [complaint for complaint in failed if complaint]


def _limits(now: Profile) -> Iterator[Measure]:
    if lists := now.lists:
        if lists.rows:
            yield Measure("max_users_without_list", "the share of users without a list", _share_unlisted(now))
        else:
            yield Measure("max_users_without_list", "nobody got a list, so the share of users without one", 1.0)
        yield Measure("max_unknown_users", "the share of users that the model does not know", _share_unknown(now))
        yield Measure("min_coverage", "coverage", lists.coverage)
    if now.pairs and not now.pairs.pairs:
        yield Measure("max_request_drop", "no pair was asked for, so the fall in pairs", 1.0)
    if now.held_out:
        yield Measure("max_rmse", "the held-out RMSE", now.held_out.rmse)
        yield Measure("min_ndcg", "the held-out nDCG", now.held_out.ndcg or 0.0)


def _share_unlisted(run: Profile) -> float:
    return run.lists.users_without_list / max(run.lists.users, 1) if run.lists else 0.0


def _share_unknown(run: Profile) -> float:
    return run.lists.unknown_users / max(run.lists.users, 1) if run.lists else 0.0


def _fall(gate: str, what: str, now: float | None, before: float | None) -> Measure:
    if now is None or not before:
        return Measure(gate, f"the fall in {what}", None)
    shown = [f"{value:,}" if isinstance(value, int) else f"{value:.4g}" for value in (before, now)]
    return Measure(gate, f"the fall in {what}", 1 - now / before, f", from {shown[0]} to {shown[1]},")


def _difference(what: str, now: str, before: str) -> Measure:
    return Measure("same_kind", f"{what} changed", now != before, f" from {before} to {now}")


def _changes(now: Profile, before: Profile) -> Iterator[Measure]:
    if now.sizes:
        yield _difference("the feedback", now.feedback, before.feedback)
    for what, size in now.sizes.items():
        yield _fall("max_row_drop", what, size, before.sizes.get(what))
    if now.ratings and before.ratings:
        yield from _changes_of_ratings(now, now.ratings, before.ratings, before.feedback)
    yield from _changes_of_answers(now, before)
    if now.held_out and before.held_out:
        yield _fall("max_ndcg_drop", "held-out nDCG", now.held_out.ndcg, before.held_out.ndcg)
        if now.held_out.rmse and before.held_out.rmse:
            yield Measure("max_rmse_rise", "the rise in held-out RMSE", now.held_out.rmse / before.held_out.rmse - 1)


def _changes_of_ratings(run: Profile, now: RatingsProfile, before: RatingsProfile, feedback: str) -> Iterator[Measure]:
    yield _difference("the user ids", now.user_ids, before.user_ids)
    yield _difference("the item ids", now.item_ids, before.item_ids)
    yield _fall("max_row_drop", "rated items that --items lists", now.described_items, before.described_items)
    if before.late_time is not None:
        yield Measure("same_kind", "the ratings have lost their times", now.last_time is None)
        stale = now.last_time is not None and now.last_time < before.late_time
        yield Measure("fresh", "the ratings end earlier than those of recent runs", stale)
    if run.feedback == feedback == "explicit":
        shift = max(abs(now.mean - before.mean) / before.deviation, abs(log2(now.deviation / before.deviation)))
        detail = f", from {before.mean:.3g} ± {before.deviation:.3g} to {now.mean:.3g} ± {now.deviation:.3g},"
        yield Measure("max_scale_shift", "the shift of the ratings", shift, detail)
    if run.sizes["ratings"] >= _ENOUGH_RATINGS:
        rise = now.top_item_share - before.top_item_share
        yield Measure("max_top_item_rise", "the rise in the most rated item's share of the ratings", rise)


def _changes_of_answers(now: Profile, before: Profile) -> Iterator[Measure]:
    if now.lists and before.lists:
        lists, earlier = now.lists, before.lists
        if now.given_users or before.given_users or not now.sizes:  # otherwise `max_row_drop` counts the same users
            yield _fall("max_request_drop", "users asked for", lists.users, earlier.users)
        yield Measure("max_unknown_rise", "the rise in unknown users", _share_unknown(now) - _share_unknown(before))
        if now.list_settings == before.list_settings and lists.users and earlier.users:
            yield _fall("max_request_drop", "a list's length", lists.rows / lists.users, earlier.rows / earlier.users)
            if lists.users >= max(_ENOUGH_USERS, earlier.users / 2):
                yield _fall("max_coverage_drop", "coverage", lists.coverage, earlier.coverage)
    if now.pairs and now.pairs.pairs and before.pairs and before.pairs.pairs:
        yield _fall("max_request_drop", "pairs asked for", now.pairs.pairs, before.pairs.pairs)
        unknown, usual = (pairs.unknown_pairs / pairs.pairs for pairs in (now.pairs, before.pairs))
        yield Measure("max_unknown_rise", "the rise in unknown pairs", unknown - usual)


def agreement(now: Profile, recent: Sequence[Baseline]) -> dict[str, float]:
    """How alike the ratings are to those of the most alike recent run, in each respect, up to 1."""
    best: dict[str, float] = {}
    for before in (baseline.profile for baseline in recent):
        if now.ratings and before.ratings:
            found = {
                "overlap of user ids": now.ratings.users.overlap(before.ratings.users),
                "overlap of item ids": now.ratings.items.overlap(before.ratings.items),
                "overlap of rated pairs": now.ratings.pairs.overlap(before.ratings.pairs),
            }
            if now.feedback == before.feedback == "explicit":
                found["agreement of item means"] = _correlation(now.ratings.item_means, before.ratings.item_means)
            best |= {name: max(value, best.get(name, 0.0)) for name, value in found.items() if value is not None}
    return best


def _correlation(now: dict[str, float], before: dict[str, float]) -> float | None:
    means = np.array([(now[item], before[item]) for item in now if item in before]).reshape(-1, 2)
    if len(means) < _ENOUGH_ITEMS or not np.ptp(means[:, 1]):
        return None
    return float(np.corrcoef(means.T)[0, 1]) if np.ptp(means[:, 0]) else 0.0


def _agreement_drops(now: Profile, recent: Sequence[Baseline]) -> Iterator[Measure]:
    """Against what is usual for this output: a log that grows keeps all of its pairs, and a day's news keeps none."""
    for name, value in agreement(now, recent).items():
        usual = median_low([baseline.agreement[name] for baseline in recent if name in baseline.agreement] or [1.0])
        detail = f" with recent runs, from {usual:.2f} to {value:.2f},"
        yield Measure("max_agreement_drop", f"the fall in the {name}", usual - value, detail)
