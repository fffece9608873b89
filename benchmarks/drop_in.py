"""Test RMSE of recsys_spark.ml.ALS beside MLlib's, with the same parameters: python -m benchmarks.drop_in FOLDER..."""

import sys
from pathlib import Path

from pyspark.ml import recommendation
from pyspark.ml.evaluation import RegressionEvaluator

from recsys_spark import ml
from recsys_spark.io.session import command_session

TRIALS = [
    {"regParam": 0.01, "maxIter": 5},
    {"regParam": 0.05},
    {"regParam": 0.1},
    {"regParam": 0.2, "rank": 32},
    {"regParam": 0.5},
    {},
]

if __name__ == "__main__":
    with command_session() as spark:
        for folder in map(Path, sys.argv[1:]):
            train, test = (
                spark.read.parquet(str(folder / f"{name}.parquet")).selectExpr(
                    "int(user_id) user", "int(item_id) item", "double(rating)"
                )
                for name in ("train", "test")
            )
            for trial in TRIALS:
                rival = recommendation.ALS(seed=0, numUserBlocks=2, numItemBlocks=2, coldStartStrategy="drop", **trial)
                predictions = (
                    als.fit(train).transform(test) for als in (rival, ml.ALS(coldStartStrategy="drop", **trial))
                )
                errors = (f"{RegressionEvaluator(labelCol='rating').evaluate(found):.4f}" for found in predictions)
                print(folder.name, trial or "nothing set", *errors, sep=" | ", flush=True)
