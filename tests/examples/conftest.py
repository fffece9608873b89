import pytest

from recsys_spark.cli import main
from tests.helpers import movies, sets


@pytest.fixture(scope="package")
def output(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    movies()[0].to_parquet(folder / "ratings.parquet")
    settings = {"recommend.method": "interest", "output.tables": ["user_vectors", "item_vectors"]}
    settings |= {"rules.blocked_items": [1, 2], "output.report": False}
    main(["run", f"--ratings={folder}/ratings.parquet", f"--output={folder}/out", *sets(settings)])
    return folder / "out"
