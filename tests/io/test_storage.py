import pytest

from recsys_spark.io.storage import Folder, HadoopFolder
from tests.helpers import movies, published


@pytest.mark.parametrize("kind", ["arrow", "hadoop"])
def test_files_are_written_replaced_listed_and_deleted(spark, tmp_path, kind):
    folder = (Folder.at(str(tmp_path), None) if kind == "arrow" else HadoopFolder(spark, str(tmp_path))) / "a b"
    assert (folder.exists(), folder.names()) == (False, [])
    for text in ("first", "zweite Fassung: é"):
        (folder / "file.json").write_text(text)
        assert (folder / "file.json").read_text() == text
    assert folder.names() == ["file.json"]
    folder.delete()
    assert not list(tmp_path.iterdir())


def test_a_run_publishes_to_a_file_system_that_only_hadoop_knows(spark, cli, tmp_path):
    movies()[0].to_parquet(tmp_path / "ratings.parquet")
    (tmp_path / "real").mkdir()
    spark.conf.set("fs.viewfs.mounttable.test.link./data", (tmp_path / "real").as_uri())
    for run_id in ("first", "second"):
        cli(
            "train",
            "--ratings",
            tmp_path / "ratings.parquet",
            "--output",
            "viewfs://test/data/out",
            "--run-id",
            run_id,
            "--set",
            "model.regularization=5",
        )
    assert '"second"' in (tmp_path / "real" / "out" / "latest.json").read_text()
    assert len(published(tmp_path / "real" / "out", "model/user_factors")) == 150
