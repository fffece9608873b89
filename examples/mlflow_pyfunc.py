"""Wrap a published run as an MLflow model: python mlflow_pyfunc.py RUN_FOLDER MLFLOW_FOLDER

Then `mlflow models serve -m MLFLOW_FOLDER --env-manager local` answers a POST to /invocations such as
{"dataframe_records": [{"user_id": "7", "cart": ["318", "296"]}]}
"""

import sys

import mlflow
import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import Array, ColSpec, DataType, Schema

from recsys_spark.serving import OnlineModel


class Lists(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        self.model = OnlineModel.load(context.artifacts["run"])

    def predict(self, context, model_input, params=None):
        """A row of item ids for each request. A visitor has an empty user_id."""
        lists = [
            self.model.recommend(user_id or None, history=cart).item_id.astype(str).tolist()
            for user_id, cart in zip(model_input.user_id, model_input.cart, strict=True)
        ]
        return pd.DataFrame({"item_ids": lists})


if __name__ == "__main__":
    requests = Schema([ColSpec(DataType.string, "user_id"), ColSpec(Array(DataType.string), "cart")])
    mlflow.pyfunc.save_model(
        sys.argv[2],
        python_model=Lists(),
        artifacts={"run": sys.argv[1]},
        signature=ModelSignature(requests),
        pip_requirements=["mlflow"],  # and recsys-spark, from wherever you install it
    )
