import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline

from recsys_spark.ml import ALS
from tests.helpers import ROOT, by_user, latest, movies, published

pytestmark = pytest.mark.slow


@pytest.fixture
def mlflow(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow

    return mlflow


def test_the_online_model_answers_behind_pyfunc(mlflow, output, tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "mlflow_pyfunc.py", latest(output), tmp_path / "m"], check=True)
    requests = pd.DataFrame({"user_id": ["7", ""], "cart": [[], ["5", "6"]]})
    known, visitor = mlflow.pyfunc.load_model(str(tmp_path / "m")).predict(requests).item_ids
    assert list(map(int, known)) == by_user(published(output, "recommendations"))[7]
    assert len(visitor) == 10 and not {"1", "2", "5", "6"} & set(visitor)


def test_the_spark_flavour_saves_and_loads_a_pipeline(mlflow, spark, tmp_path):
    ratings = movies()[0].sample(frac=1, random_state=0)
    model = Pipeline(stages=[ALS(userCol="user_id", itemCol="item_id")]).fit(frame := spark.createDataFrame(ratings))
    expected = model.transform(frame).toPandas().prediction
    mlflow.spark.save_model(model, str(tmp_path / "m"), pip_requirements=[])
    loaded = mlflow.spark.load_model(str(tmp_path / "m"), dfs_tmpdir=str(tmp_path / "dfs"))
    np.testing.assert_allclose(loaded.transform(frame).toPandas().prediction, expected)
    np.testing.assert_allclose(mlflow.pyfunc.load_model(str(tmp_path / "m")).predict(ratings), expected, rtol=1e-6)
