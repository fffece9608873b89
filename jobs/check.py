"""spark-submit jobs/check.py ...: the same as `recsys-spark check ...`."""

import sys

from recsys_spark.cli import main

main(["check", *sys.argv[1:]])
