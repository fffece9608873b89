"""spark-submit jobs/predict.py ...: the same as `recsys-spark predict ...`."""

import sys

from recsys_spark.cli import main

main(["predict", *sys.argv[1:]])
