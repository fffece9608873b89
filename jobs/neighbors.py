"""spark-submit jobs/neighbors.py ...: the same as `recsys-spark neighbors ...`."""

import sys

from recsys_spark.cli import main

main(["neighbors", *sys.argv[1:]])
