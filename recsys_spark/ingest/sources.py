"""Opening the user's tables with Spark's readers."""

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from recsys_spark.errors import InputError


def read_table(spark: SparkSession, location: str, table: str) -> DataFrame:
    try:
        frame = spark.read.parquet(location)
        frame.schema  # noqa: B018  Spark Connect looks at the files only now
    except AnalysisException as error:
        raise InputError(f"Cannot read the {table} at {location}: {str(error).splitlines()[0]}") from None
    return frame
