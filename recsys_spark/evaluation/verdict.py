"""What a comparison shows, in a few sentences."""

from collections.abc import Iterator

from recsys_spark.evaluation.comparison import GIVEN, Comparison
from recsys_spark.evaluation.differences import Difference
from recsys_spark.evaluation.metrics import Fullness

_SHORT, _FEW_UNKNOWN = 0.9, 0.01
_STANDING = {1: "beats", 0: "cannot be told apart from", -1: "loses to"}


def verdict(compared: Comparison, chosen: str, n: int) -> str:
    """`chosen` is the method that `run` would use."""
    ndcg = {name: figures[0].ndcg for name, figures in compared.figures.items() if figures[0].ndcg is not None}
    if not (baseline := compared.baselines.get("ndcg")):
        return "No held-out rating is liked, so the lists cannot be judged. Lower evaluate.liked."
    best, ours = max(ndcg, key=ndcg.__getitem__), compared.ours(chosen)
    if ours == baseline:
        sentences = [f"`{ours}` is itself the best baseline."]
    else:
        sentences = [_sentence(ours, f"the best baseline, `{baseline}`", compared.differences["ndcg"][ours]["all"], n)]
    if compared.ahead_of_given:
        sentences.append(_sentence(ours, f"the `{GIVEN}` lists", compared.ahead_of_given, n))
    if compared.given:
        sentences += _caveats(compared.given, compared.figures[GIVEN][0].test_users, n)
    if best not in (ours, baseline, GIVEN) and ndcg[best] > ndcg[ours]:
        sentences.append(f"`{best}` has the highest nDCG@{n}.")
    return " ".join(sentences)


def _caveats(given: Fullness, users: int, n: int) -> Iterator[str]:
    """What may make someone else's lists look worse than they are."""
    if given.users_without_list:
        yield f"The given lists lack {given.users_without_list:,} of the {users:,} held-out users, who score 0."
    if (length := given.entries / (users - given.users_without_list)) < _SHORT * n:
        yield f"They have {length:.1f} items on average, and are judged at {n}: see recommend.n."
    if (unknown := given.unknown_entries / given.entries) > _FEW_UNKNOWN:
        yield f"{unknown:.0%} of their entries are unknown items: check that the ids are spelt alike."


def _sentence(ours: str, theirs: str, gap: Difference, n: int) -> str:
    interval = "one user only" if gap.low is None else f"95% interval {gap.low:+.4f} to {gap.high:+.4f}"
    return f"`{ours}` {_STANDING[gap.sign]} {theirs}: {gap.value:+.4f} in nDCG@{n} ({interval})."
