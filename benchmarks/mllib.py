"""The rival: MLlib ALS at its best. By spark-submit it fits, recommends and writes: mllib.py RATINGS OUTPUT RANK."""

import os
import sys

from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession

CORES = len(os.sched_getaffinity(0))
SWEEPS = 10
EXECUTOR_MEMORY = "6g"


def at_its_best(master):
    """Spark settings: room for its blocks, one BLAS thread for each task, and one partition for each core."""
    return {
        "spark.driver.memory": "8g" if master.startswith("local") else "2g",
        "spark.executor.memory": EXECUTOR_MEMORY,
        "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
        "spark.sql.shuffle.partitions": str(CORES),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }


def session(master):
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    return with_native_blas(SparkSession.builder.master(master).config(map=at_its_best(master)).getOrCreate())


def with_native_blas(spark):
    blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    if blas != "JNIBLAS":
        sys.exit(f"MLlib would run on {blas}, not at its best. Install OpenBLAS: apt-get install libopenblas0-pthread")
    return spark


def fit(spark, ratings, rank, blocks=CORES, sweeps=SWEEPS):
    als = ALS(rank=rank, maxIter=sweeps, regParam=0.05, userCol="user_id", itemCol="item_id", seed=0)
    return als.setNumBlocks(blocks).fit(spark.read.parquet(str(ratings)))


if __name__ == "__main__":
    spark = with_native_blas(SparkSession.builder.getOrCreate())
    fit(spark, sys.argv[1], int(sys.argv[3])).recommendForAllUsers(10).write.parquet(sys.argv[2])
    spark.stop()
