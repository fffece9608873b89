"""Train and nothing else, by spark-submit: train_only.py mllib|recsys-spark RATINGS RANK BLOCKS SWEEPS."""

import sys

from pyspark.sql import SparkSession

from benchmarks import harness, mllib

if __name__ == "__main__":
    who, ratings, (rank, blocks, sweeps) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
    spark = SparkSession.builder.getOrCreate()
    if who == "mllib":
        mllib.fit(spark, ratings, rank, blocks, sweeps)
    else:
        harness.fit(spark, ratings, harness.textbook(rank) | {"engine.blocks": blocks, "model.sweeps": sweeps})
    spark.stop()
