"""spark-submit jobs/train.py ...: the same as `recsys-spark train ...`."""

import sys

from recsys_spark.cli import main

main(["train", *sys.argv[1:]])
