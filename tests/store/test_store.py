import shutil

import pyarrow.parquet as pq
import pytest

from recsys_spark import InputError, Recommender, RecommenderModel
from recsys_spark.errors import StorageError
from recsys_spark.store import saving
from tests.helpers import ROOT, SMALL_TEXTBOOK, movies

DAMAGE = {
    "a file is gone": lambda file: file.unlink(),
    "a table is gone": lambda file: shutil.rmtree(file.parent),
    "a file is cut short": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "a file is there twice": lambda file: shutil.copy(file, file.with_name("copy.parquet")),
    "a file has lost rows": lambda file: pq.write_table(pq.read_table(file)[1:], file),
    "the description is cut short": lambda file: (file.parent.parent / "model.json").write_text('{"format_version'),
    "the description is gone": lambda file: (file.parent.parent / "model.json").unlink(),
    "the description is empty": lambda file: (file.parent.parent / "model.json").write_text("{}"),
}


@pytest.fixture(scope="module")
def model(spark):
    with Recommender(SMALL_TEXTBOOK).fit(spark.createDataFrame(movies()[0])) as model:
        yield model


@pytest.fixture(scope="module", params=["format 1", "today's"])
def saved(request, model, tmp_path_factory):
    if request.param == "format 1":
        return ROOT / "tests" / "fixtures" / "format-1" / "model"
    model.save(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("table", ["history", "user_factors", "item_factors", "catalog"])
def test_a_damaged_model_is_refused(spark, saved, tmp_path, damage, table):
    shutil.copytree(saved, tmp_path / "model")
    damage(max((tmp_path / "model" / table).glob("*.parquet"), key=lambda file: file.stat().st_size))
    with pytest.raises(InputError, match="is damaged"):
        RecommenderModel.load(spark, tmp_path / "model")


def test_a_failed_save_does_not_block_the_next(spark, model, tmp_path, monkeypatch):
    write = saving.write_table

    def fails_part_way(spark, table, folder, options):
        write(spark, table, folder, options)
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space"):
        patch.setattr(saving, "write_table", fails_part_way)
        model.save(tmp_path)
    model.save(tmp_path)
    with RecommenderModel.load(spark, tmp_path) as loaded:
        assert loaded.costs == model.costs
