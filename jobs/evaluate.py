"""spark-submit jobs/evaluate.py ...: the same as `recsys-spark evaluate ...`."""

import sys

from recsys_spark.cli import main

main(["evaluate", *sys.argv[1:]])
