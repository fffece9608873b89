"""spark-submit jobs/tune.py ...: the same as `recsys-spark tune ...`."""

import sys

from recsys_spark.cli import main

main(["tune", *sys.argv[1:]])
