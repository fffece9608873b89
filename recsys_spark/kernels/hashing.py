"""Randomness that depends only on the seed and an id's text, so that no result depends on partitioning."""

import numpy as np
import pyarrow as pa

_BYTES_AT_ONCE = 1 << 18  # each takes some 40 more while it is hashed
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(values: np.ndarray, salt: int = 0) -> np.ndarray:
    """Scramble integers into uniform uint64s, with SplitMix64's constants."""
    bits = values.astype(np.uint64) + np.uint64((salt + 1) * int(_GOLDEN) % 2**64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def hash_text(text: pa.StringArray) -> np.ndarray:
    """One uint64 for each string: the sum of its bytes, each scrambled with its position."""
    if not len(text):
        return np.empty(0, np.uint64)
    if len(text) > 1 and text.nbytes > _BYTES_AT_ONCE:
        return np.concatenate([hash_text(text[: len(text) // 2]), hash_text(text[len(text) // 2 :])])
    _, offset_buffer, byte_buffer = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[text.offset : text.offset + len(text) + 1].astype(np.int64)
    data = np.frombuffer(byte_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets -= offsets[0]
    position = np.arange(len(data)) - np.repeat(offsets[:-1], np.diff(offsets))
    running = np.zeros(len(data) + 1, np.uint64)
    np.cumsum(mix(position * 256 + data), out=running[1:])
    return mix(running[offsets[1:]] - running[offsets[:-1]])


def uniform(hashes: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each hash."""
    return (mix(hashes, seed) >> np.uint64(11)) / 2.0**53


def pair_draws(user_hashes: np.ndarray, item_hashes: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each pair; user 42 with item 7 does not get that of user 7 with item 42."""
    return uniform(user_hashes ^ mix(item_hashes), seed)


def random_vectors(hashes: np.ndarray, width: int, seed: int) -> np.ndarray:
    """(n, width) float32 with mean 0 and variance 1."""
    columns = [uniform(hashes ^ key, seed).astype(np.float32) for key in mix(np.arange(width))]
    return (np.stack(columns, axis=1) - np.float32(0.5)) * np.float32(12**0.5)
