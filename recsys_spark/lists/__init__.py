"""Lists, predictions and neighbours, written once for all methods."""
