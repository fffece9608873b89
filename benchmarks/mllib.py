"""The rival: MLlib ALS at its best. As a script it fits, recommends and writes: mllib.py RATINGS OUTPUT RANK."""

import os
import sys

from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession

CORES = len(os.sched_getaffinity(0))
SWEEPS = 10


def session(cores=CORES):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    builder = SparkSession.builder.master(f"local[{cores}]").config("spark.driver.memory", "8g")
    builder = builder.config("spark.sql.shuffle.partitions", CORES).config("spark.ui.enabled", "false")
    spark = builder.config("spark.ui.showConsoleProgress", "false").config("spark.log.level", "ERROR").getOrCreate()
    require_native_blas(spark)
    return spark


def require_native_blas(spark):
    blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    if blas != "JNIBLAS":
        sys.exit(f"MLlib would run on {blas}, not at its best. Install OpenBLAS: apt-get install libopenblas0-pthread")


def fit(spark, ratings, rank, blocks=CORES, sweeps=SWEEPS):
    als = ALS(rank=rank, maxIter=sweeps, regParam=0.05, userCol="user_id", itemCol="item_id", seed=0)
    return als.setNumBlocks(blocks).fit(spark.read.parquet(str(ratings)))


if __name__ == "__main__":
    spark = session()
    fit(spark, sys.argv[1], int(sys.argv[3])).recommendForAllUsers(10).write.parquet(sys.argv[2])
    spark.stop()
