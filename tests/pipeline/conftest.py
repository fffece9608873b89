import pytest

from tests.helpers import movies


@pytest.fixture
def inputs(tmp_path):
    """A folder with ratings.parquet and items.parquet."""
    folder = tmp_path / "inputs"
    folder.mkdir()
    for name, table in zip(("ratings", "items"), movies(), strict=True):
        table.to_parquet(folder / f"{name}.parquet")
    return folder
