"""The arithmetic, in NumPy. Nothing here knows of Spark."""
