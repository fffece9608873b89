"""spark-submit jobs/demo.py ...: the same as `recsys-spark demo ...`."""

import sys

from recsys_spark.cli import main

main(["demo", *sys.argv[1:]])
