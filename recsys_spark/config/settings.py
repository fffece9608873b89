"""Every setting, declared once. The settings page and `--help` come from here.

These are plain dataclasses, so that executors can hold them without pydantic, which checks them on the driver.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal

# Each name is that of a file in `methods`. A hybrid can combine any of the members.
Member = Literal["auto", "collaborative", "interest", "content", "item_based", "user_based", "popular", "trending"]
Method = Literal[Member, "weighted", "mixed", "sequential"]
ExtraTable = Literal["also_liked", "audiences", "user_neighbors", "user_vectors", "item_vectors", "all_predictions"]
ContentKind = Literal["number", "raw", "category", "list", "text", "vector", "ignore"]
RULE_TABLES = ("allowed_items", "blocked_items", "exclusions")  # the rules that may name a table


def setting(default: Any, description: str, **limits: Any) -> Any:
    return field(default=default, metadata={"description": description, **limits})


def table(description: str) -> Any:
    return field(default_factory=dict, metadata={"description": description})


class Section:
    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}


@dataclass(frozen=True)
class Paths(Section):
    ratings: str | None = setting(
        None, "Ratings or clicks: user_id, item_id, and optionally rating, timestamp and position"
    )
    items: str | None = setting(None, "Items: item_id, optionally title, and any content columns")
    test: str | None = setting(None, "Held-out ratings; without them the ratings are split")
    pairs: str | None = setting(None, "Pairs to predict: user_id, item_id")
    users: str | None = setting(None, "Users to make lists for: user_id")
    lists: str | None = setting(None, "Someone else's lists, to judge beside ours: user_id, rank, item_id")
    model: str | None = setting(None, "An output folder (its latest run is used) or one run's folder")
    warm_start: str | None = setting(None, "A model to start training from; may be the output folder itself")
    output: str | None = setting(None, "The folder to publish into")


@dataclass(frozen=True)
class Columns(Section):
    user: str | None = setting(None, "The user id column, where its name is not a usual one")
    item: str | None = setting(None, "The item id column, likewise")
    rating: str | None = setting(None, 'The rating or count column, likewise; `""` for none')
    timestamp: str | None = setting(None, 'The time column, likewise; `""` for none')
    position: str | None = setting(None, 'The column that orders a user\'s events, likewise; `""` for none')
    event: str | None = setting(None, 'The column of event kinds, such as view and purchase, likewise; `""` for none')
    basket: str | None = setting(None, "A column of order or session ids; `also_liked` then counts baskets, not users")
    rank: str | None = setting(None, "The rank column of the lists that `evaluate` is given, likewise")
    title: str | None = setting(None, 'The items\' title column, likewise; `""` for none')


@dataclass(frozen=True)
class Reader(Section):
    format: str | None = setting(None, "`parquet`, `csv`, `json` or any other Spark format; by default from the files")
    separator: str | None = setting(None, "Of a text file; by default from its header", min_length=1)
    names: tuple[str, ...] = setting((), "The columns of a text file that has no header")
    options: dict[str, str | bool | int | float] = table("Passed to Spark's reader as they are")


@dataclass(frozen=True)
class Input(Section):
    ratings: Reader = field(default_factory=Reader)  # and the test ratings
    items: Reader = field(default_factory=Reader)
    others: Reader = field(default_factory=Reader)  # pairs, users, lists and the rules' tables
    filter: str | None = setting(None, "A SQL condition that selects rating rows, by their own column names")
    encoding: str | None = setting(None, "Of text files; by default UTF-8")
    time_format: str | None = setting(
        None, "Of times in text, for strftime: `%d/%m/%Y`; needed only where they are ambiguous"
    )
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark of ratings in text; by default either")
    unrated: float | None = setting(
        None, 'The rating value that means "seen, not rated": the item is hidden from its user, and teaches nothing'
    )
    max_rejected: float = setting(0.01, "The run fails above this share of unusable rows (one is allowed)", ge=0, le=1)


@dataclass(frozen=True)
class EventSettings(Section):
    weights: dict[str, float] = table(
        "As in `events.weights.cart = 2`. A view has 1 and a purchase 5; below 0 is a dislike, and 0 is ignored"
    )
    guests: bool = setting(False, "Whether rows without a user id are guests', which count toward trends and baskets")


@dataclass(frozen=True)
class ModelSettings(Section):
    rank: int = setting(32, "Length of x and θ", ge=1, le=512)
    sweeps: int | None = setting(
        None, "Most sweeps; by default 10 for ALS, 3 from a warm start, and 1,000 for gradient steps", ge=1, le=10_000
    )
    tolerance: float = setting(1e-4, "Stop when a sweep gains less than this share of the cost; 0 never stops", ge=0)
    regularization: Literal["auto"] | float = setting("auto", "Learned from the data, or a number: λ of the cost J")
    mean_damping: float = setting(5.0, "With a fixed λ: ratings at the global mean added to each item's μ", ge=0)
    like_mllib: bool = setting(
        False, "With a fixed λ, MLlib's cost: no μ, and λ counts once for each rating of a user or an item"
    )
    solver: Literal["als", "gradient"] = setting(
        "als", "`gradient` trains the classic and content models by gradient steps"
    )
    learning_rate: float | None = setting(None, "α of the gradient steps; by default each row finds its own", gt=0)
    steps: int = setting(2, "The solver takes this many steps for each user in a sweep, and two more", ge=1, le=1000)


@dataclass(frozen=True)
class Content(Section):
    columns: dict[str, ContentKind] = table('How to read item columns, as in `content.columns.year = "category"`')
    max_features: int = setting(1000, "The most common features are kept, up to this many", ge=1, le=5000)
    regularization: float = setting(10.0, "λ of each user's ridge regression in the `content` method", gt=0)


@dataclass(frozen=True)
class InterestSettings(Section):
    regularization: Literal["auto"] | float = setting(
        "auto", "λ of the interest model; `auto` chooses on validation rows"
    )
    confidence: float = setting(2.0, "α: how much more a pick counts than a pair that was not picked", gt=0)
    linear: bool = setting(False, "Whether confidence grows with a pair's count, as in MLlib, or with its logarithm")
    per_rating: bool = setting(False, "Whether a fixed λ counts once for each pick of a user or an item, as in MLlib")
    sweeps: int | None = setting(
        None, "Most sweeps of the interest model; by default 6, or 2 from a warm start", ge=1, le=10_000
    )


@dataclass(frozen=True)
class ItemBased(Section):
    similarity: Literal["learned", "distance", "cosine"] = setting("learned", "What leads from a liked item to others")
    neighbors: int = setting(50, "Items that each item leads to, by `distance` or `cosine`", ge=1, le=1000)
    regularization: Literal["auto"] | float = setting(
        "auto", "λ of the learned weights; `auto` chooses on validation rows"
    )
    head: Literal["auto"] | int = setting(
        "auto", "How many of the most rated items get learned weights; at most 20,000"
    )


@dataclass(frozen=True)
class UserBased(Section):
    neighbors: int = setting(50, "Similar users that each user listens to", ge=1, le=1000)
    exact_up_to: int = setting(20_000, "With more users than this, the search is approximate", ge=0, le=200_000)


@dataclass(frozen=True)
class Hybrid(Section):
    methods: tuple[Member, ...] = setting((), "The methods that a hybrid combines; by default its usual ones")
    weights: Literal["auto", "learned"] | tuple[float, ...] = setting(
        "auto", "One for each of `methods`; `weighted` can learn them"
    )
    switch_at: int | tuple[int, ...] = setting(
        5, "For `sequential`: the rating count from which the next method is used"
    )


@dataclass(frozen=True)
class Rules(Section):
    allowed_items: tuple[int | str, ...] | str | None = setting(
        None, "Only these: a list of ids, or the path of a table of item_id; with user_id too, each user's own"
    )
    blocked_items: tuple[int | str, ...] | str | None = setting(None, "Never these: a list of ids, or a path likewise")
    exclusions: str | None = setting(None, "The path of a table of user_id and item_id: pairs never to recommend")
    item_filter: str | None = setting(None, "A SQL condition on the item table, such as `year >= 2000`")
    min_ratings: int = setting(0, "Only items with at least this many ratings", ge=0)
    category_column: str | None = setting(None, "The item column that `max_per_category` counts")
    max_per_category: int | None = setting(None, "Most items of one category in a list", ge=1)
    allow_seen: bool = setting(False, "Whether a list may hold items that its user has rated")
    hide_seen_days: float | None = setting(
        None, "Seen items are hidden for only this many days, and then allowed", gt=0
    )
    unlisted_items: Literal["hide", "allow"] = setting("hide", "For items that have ratings but are not in `--items`")
    match: dict[str, str] = table(
        'A `--users` column, and the item column that must agree: `rules.match.region = "sold_in"`'
    )

    @property
    def looked_up(self) -> list[str]:
        """The rules that are SQL or a table's path."""
        return [
            rule
            for rule in (*RULE_TABLES, "item_filter")
            if isinstance(getattr(self, rule), str) and getattr(self, rule)
        ]

    @property
    def brings_back(self) -> bool:
        """Whether a list may ever hold an item that its user has seen."""
        return self.allow_seen or self.hide_seen_days is not None


@dataclass(frozen=True)
class AlsoLiked(Section):
    n: int = setting(10, "Rules for each item", ge=1, le=1000)
    min_count: int = setting(5, "Fewest users, or baskets, that have both items", ge=1)
    rank_by: Literal["lower_bound", "lift", "confidence"] = setting(
        "lower_bound", "The order of an item's rules; `lower_bound` is the lift that the evidence makes certain"
    )


@dataclass(frozen=True)
class Audiences(Section):
    items: tuple[int | str, ...] | Literal["all", "new"] = setting(
        "all", "The items to find users for: a list of ids, `all` that the rules allow, or the `new` ones among those"
    )
    n: int = setting(100, "Users for each item", ge=1, le=1_000_000)


@dataclass(frozen=True)
class Output(Section):
    tables: tuple[ExtraTable, ...] = setting((), "Further tables for `run` to write")
    max_pairs: int = setting(200_000_000, "`all_predictions` and `audiences` are refused above this many rows", ge=1)
    report: bool = setting(True, "Whether `run` and `evaluate` write report.html")


@dataclass(frozen=True)
class Recommend(Section):
    method: Method = setting("auto", "How lists are made")
    n: int = setting(10, "Length of each list", ge=1, le=10_000)
    fallback: Literal["popular", "item_mean"] = setting(
        "popular", "How lists for unknown users are ranked, and short lists filled; `popular` means popular now"
    )
    diversity: float = setting(0.0, "How much a list avoids items that are like those above them", ge=0, lt=1)
    because: bool = setting(
        False, "Add the column `because`: up to three of the user's items that add most to the score"
    )
    new_item_share: float = setting(0.0, "The share of a list's places that go to items without ratings", ge=0, le=1)
    group_by: str | None = setting(None, "An item column, such as a genre: a list for each of the user's best groups")
    groups: int = setting(3, "With `group_by`: how many groups a user gets", ge=1, le=100)


@dataclass(frozen=True)
class Neighbors(Section):
    n: int = setting(10, "Neighbours of each item", ge=1, le=10_000)
    vectors: Literal["joined", "rating", "interest", "content"] = setting(
        "joined", "Which of the items' vectors are compared"
    )
    metric: Literal["euclidean", "cosine"] = setting("euclidean", "‖a − b‖, or 1 − cos(a, b)")
    min_ratings: int | None = setting(
        None, "Fewest ratings to be another's neighbour; by default 5, or less on thin data", ge=0
    )
    exact_up_to: int = setting(20_000, "With more items that may be a neighbour, the search is approximate", ge=0)


@dataclass(frozen=True)
class Evaluate(Section):
    split: Literal["auto", "random", "last", "time"] = setting(
        "auto", "`auto` is `time` with timestamps, `last` with only positions, and else `random`"
    )
    test_share: float = setting(0.2, "The share of rows that the random and time splits hold out", gt=0, lt=1)
    liked: float | None = setting(None, "The lowest rating that counts as liked; by default the first from the mean up")
    methods: tuple[Method, ...] = setting((), "The methods to compare; by default all that the data allows")


@dataclass(frozen=True)
class Tune(Section):
    metric: Literal["auto", "ndcg", "map", "precision", "recall", "hit_rate", "rmse", "mae"] = setting(
        "auto", "`auto` is `rmse` for the collaborative method, and otherwise `ndcg`"
    )
    grid: dict[str, list[Any]] = table(
        "Values to try, as in `tune.grid.model.rank = [16, 64]`; by default a small grid"
    )


@dataclass(frozen=True)
class Gates(Section):
    max_row_drop: float = setting(
        0.3, "The fall in ratings, users or items, against recent runs; 1 turns this off", ge=0, le=1
    )
    max_request_drop: float = setting(0.5, "The fall in users or pairs asked for, or in a list's length", ge=0, le=1)
    same_kind: bool = setting(True, "Whether the feedback and the ids must keep their kind, and the rows their times")
    fresh: bool = setting(True, "Whether the ratings must reach the last tenth of recent runs' ratings")
    max_scale_shift: float = setting(
        0.5, "Of the mean rating, in standard deviations, or of that deviation, in doublings", ge=0
    )
    max_agreement_drop: float = setting(
        0.4, "The fall, from the usual, in the overlap of ids and pairs or the agreement of item means", ge=0, le=1
    )
    max_top_item_rise: float = setting(0.1, "The rise in the most rated item's share of the ratings", ge=0, le=1)
    max_unknown_rise: float = setting(0.5, "The rise in the share of unknown users or pairs asked for", ge=0, le=1)
    max_users_without_list: float = setting(0.5, "Their share; users who have seen every item do not count", ge=0, le=1)
    max_unknown_users: float = setting(1.0, "Their share of the users asked for", ge=0, le=1)
    min_coverage: float = setting(0.0, "The share of allowed items that are in some list", ge=0, le=1)
    max_coverage_drop: float = setting(0.8, "Against recent runs whose lists were made alike", ge=0, le=1)
    max_churn: float | None = setting(
        None, "The mean share of a user's list that was not in the last published one", ge=0, le=1
    )
    max_rmse: float | None = setting(None, "On held-out ratings. This and the next three train a second model", gt=0)
    min_ndcg: float | None = setting(None, "On held-out ratings", ge=0, le=1)
    max_rmse_rise: float | None = setting(None, "As a share of recent runs'", ge=0)
    max_ndcg_drop: float | None = setting(None, "As a share of recent runs'", ge=0, le=1)


@dataclass(frozen=True)
class Publish(Section):
    latest: bool = setting(True, "Whether latest.json moves to this run; false for a backfill")
    keep_runs: int | None = setting(
        None, "Remove all but this many of the newest runs; by default none is removed", ge=1
    )
    views: str | None = setting(None, "Make catalog views of the latest tables, with names that begin so: `shop.recs_`")


@dataclass(frozen=True)
class EngineSettings(Section):
    blocks: int | None = setting(None, "Blocks of users; by default from the size of the data", ge=1, le=10_000)
    exchange: Literal["auto", "memory", "shuffle"] = setting(
        "auto", "Whether the blocks are in the driver's memory, or are dealt to Spark's executors by its shuffle"
    )
    storage_level: Literal[
        "DISK_ONLY", "DISK_ONLY_2", "MEMORY_AND_DISK", "MEMORY_AND_DISK_2", "MEMORY_ONLY", "MEMORY_ONLY_2", "OFF_HEAP"
    ] = setting("DISK_ONLY", "How Spark caches the blocks. From disk they come as fast, and cannot crowd a small heap")
    scratch: str | None = setting(None, "A folder for checkpoints, and for the blocks where Spark refuses to cache")


@dataclass(frozen=True)
class Settings(Section):
    feedback: Literal["auto", "explicit", "implicit"] = setting("auto", "Ratings, or clicks and counts")
    rating_scale: tuple[float, float] | None = setting(None, "`[lowest, highest]`; by default from the data")
    seed: int = setting(0, "Seed of all randomness", ge=0)
    paths: Paths = Paths()
    columns: Columns = Columns()
    input: Input = field(default_factory=Input)
    events: EventSettings = field(default_factory=EventSettings)
    model: ModelSettings = ModelSettings()
    content: Content = field(default_factory=Content)
    interest: InterestSettings = InterestSettings()
    item_based: ItemBased = ItemBased()
    user_based: UserBased = UserBased()
    hybrid: Hybrid = Hybrid()
    rules: Rules = field(default_factory=Rules)
    recommend: Recommend = Recommend()
    neighbors: Neighbors = Neighbors()
    also_liked: AlsoLiked = AlsoLiked()
    audiences: Audiences = Audiences()
    output: Output = Output()
    evaluate: Evaluate = Evaluate()
    tune: Tune = field(default_factory=Tune)
    gates: Gates = Gates()
    publish: Publish = Publish()
    engine: EngineSettings = EngineSettings()

    def as_dict(self) -> dict[str, Any]:
        return dict(json.loads(json.dumps(asdict(self))))
