"""A seeded world of films and viewers with planted tastes and long-tailed activity, at any size."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

_NOUNS = {
    "Action": "Strike Pursuit Ambush Fury Gauntlet Takedown",
    "Animation": "Penguin Teapot Duckling Balloon Hedgehog Kite",
    "Comedy": "Roommate Mix-Up Blunder Vacation Prank Reunion",
    "Crime": "Heist Alibi Witness Racket Informant Verdict",
    "Documentary": "Glacier Archive Reef Census Migration Harvest",
    "Drama": "Inheritance Promise Farewell Letter Confession Orchard",
    "Fantasy": "Dragon Wizard Amulet Griffin Spell Throne",
    "Horror": "Crypt Haunting Cellar Curse Scream Seance",
    "Musical": "Encore Chorus Ballad Overture Tango Cabaret",
    "Romance": "Kiss Wedding Valentine Courtship Sweetheart Embrace",
    "Sci-Fi": "Nebula Android Orbit Starship Wormhole Colony",
    "Western": "Outlaw Canyon Sheriff Stagecoach Frontier Saddle",
}
_ADJECTIVES = "Last Silent Golden Midnight Lost Crimson Secret Distant Broken Wild Final Little Hidden Endless Bright"
GENRES = list(_NOUNS)
_HIDDEN_TASTES = 8
_USERS_PER_CHUNK = 10_000
_FIRST_SECOND, _SECONDS = 1_600_000_000, 100_000_000
_SERIES_LENGTH, _CLASSIC_SHARE, _LIFETIME = 4, 0.4, 0.05  # the last is a share of the whole time


class MovieWorld:
    """Viewers mostly pick, and rate higher, films of their two favourite genres.

    Films come in series, which a viewer watches in order. Most series are watched soon after their release.
    """

    def __init__(self, users: int, items: int, ratings: int, seed: int = 0) -> None:
        self.seed = seed
        rng = np.random.default_rng(seed)
        self.genre = rng.integers(len(GENRES), size=items)
        self.year = rng.integers(1960, 2025, size=items)
        self.quality = rng.normal(0, 0.4, items)
        self.traits = rng.normal(0, 1, (items, _HIDDEN_TASTES)).astype(np.float32)
        self.popularity = (rng.permutation(items) + 1 + items / 200) ** -1.2
        activity = rng.lognormal(0, 1, users)
        self.counts = np.ones(users)
        for _ in range(8):  # rescale until the clipped counts add up
            activity *= ratings / self.counts.sum()
            self.counts = np.clip(activity, 1, max(1, items // 3))
        self.counts = np.rint(self.counts).astype(np.int64)
        place = np.argsort(np.lexsort((-self.popularity, self.genre)))
        self.series, self.episode = np.divmod(place, _SERIES_LENGTH)
        self.release = np.where(rng.random(items) < _CLASSIC_SHARE, np.nan, rng.random(items))  # by series

    def items(self) -> pa.Table:
        """item_id, title, genres, year."""
        rng = np.random.default_rng([self.seed, 1])
        adjectives, nouns = _ADJECTIVES.split(), [words.split() for words in _NOUNS.values()]
        titles = [
            f"The {adjectives[word % len(adjectives)]} {nouns[genre][word // len(adjectives)]} ({year})"
            for genre, year, word in zip(self.genre, self.year, rng.integers(90, size=len(self.genre)), strict=True)
        ]
        second = np.where(rng.random(len(titles)) < 0.3, rng.integers(len(GENRES), size=len(titles)), self.genre)
        genres = ["|".join(dict.fromkeys([GENRES[a], GENRES[b]])) for a, b in zip(self.genre, second, strict=True)]
        return pa.table(
            {"item_id": np.arange(1, len(titles) + 1), "title": titles, "genres": genres, "year": self.year}
        )

    def ratings(self) -> pa.Table:
        """user_id, item_id, rating, timestamp."""
        return pa.concat_tables(self.rating_chunks())

    def rating_chunks(self) -> Iterator[pa.Table]:
        for first in range(0, len(self.counts), _USERS_PER_CHUNK):
            rng = np.random.default_rng([self.seed, 2, first])
            counts = self.counts[first : first + _USERS_PER_CHUNK]
            favourites = rng.integers(len(GENRES), size=(len(counts), 2))
            user, item = self._picks(rng, counts, favourites)
            tastes = rng.normal(0, 0.2, (len(counts), _HIDDEN_TASTES)).astype(np.float32)
            rating = 3.1 + self.quality[item] + rng.normal(0, 0.35, len(counts))[user] + rng.normal(0, 0.6, len(user))
            rating += 0.7 * (favourites[user] == self.genre[item, None]).any(axis=1)
            rating += np.einsum("nk,nk->n", tastes[user], self.traits[item])
            columns = {
                "user_id": user + first + 1,
                "item_id": item + 1,
                "rating": np.clip(np.rint(rating * 2) / 2, 0.5, 5),
                "timestamp": self._times(rng, user, item),
            }
            yield pa.table(columns).take(rng.permutation(len(user)))

    def _times(self, rng: np.random.Generator, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        sittings, sitting = np.unique(user * len(self.series) + self.series[item], return_inverse=True)
        release = self.release[sittings % len(self.series)]
        starts = release + rng.exponential(_LIFETIME, len(release))
        starts = np.where(starts < 1, starts, rng.random(len(release)))  # a classic is watched at any time
        return np.asarray(_FIRST_SECOND + (starts[sitting] * _SECONDS).astype(np.int64) + 3600 * self.episode[item])

    def _picks(self, rng: np.random.Generator, counts: np.ndarray, favourites: np.ndarray) -> tuple[np.ndarray, ...]:
        """Distinct (user, item) pairs, `counts` for each user, drawn by popularity."""
        size = len(self.genre)
        by_genre = np.argsort(self.genre, kind="stable")
        mass = np.r_[0, np.cumsum(self.popularity[by_genre])]
        edges = mass[np.searchsorted(self.genre[by_genre], np.arange(len(GENRES) + 1))]
        pairs = np.empty(0, np.int64)
        for _ in range(40):  # repeats are dropped, so draw again for what is missing
            user = np.repeat(np.arange(len(counts)), counts - np.bincount(pairs // size, minlength=len(counts)))
            genre, loyal = favourites[user, rng.integers(2, size=len(user))], rng.random(len(user)) < 0.7
            draw = rng.uniform(np.where(loyal, edges[genre], 0), np.where(loyal, edges[genre + 1], mass[-1]))
            item = by_genre[np.minimum(np.searchsorted(mass, draw, side="right") - 1, size - 1)]
            pairs = np.sort(np.r_[pairs, user * size + item])
            pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
        return np.divmod(pairs, size)
