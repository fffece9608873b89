"""spark-submit jobs/recommend.py ...: the same as `recsys-spark recommend ...`."""

import sys

from recsys_spark.cli import main

main(["recommend", *sys.argv[1:]])
