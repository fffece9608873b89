"""spark-submit jobs/promote.py ...: the same as `recsys-spark promote ...`."""

import sys

from recsys_spark.cli import main

main(["promote", *sys.argv[1:]])
