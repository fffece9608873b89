"""spark-submit jobs/run.py ...: the same as `recsys-spark run ...`."""

import sys

from recsys_spark.cli import main

main(["run", *sys.argv[1:]])
