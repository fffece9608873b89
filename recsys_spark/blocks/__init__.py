"""Map and sum over user blocks, on Spark or in one process. Nothing here knows a model."""
