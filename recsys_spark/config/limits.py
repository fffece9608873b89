"""The limits of the catalogue, which the driver holds whole."""

from recsys_spark.errors import InputError

MOST_ITEMS = 5_000_000
MOST_ID_BYTES = 512 << 20  # of all items together
FEWER_ITEMS = "Leave out the items that are rare or no longer offered, or split the catalogue over several jobs."


def too_many_items(count: str) -> InputError:
    return InputError(
        f"There are {count} items; the limit is {MOST_ITEMS:,}. Are the id columns swapped? If not: {FEWER_ITEMS}"
    )
