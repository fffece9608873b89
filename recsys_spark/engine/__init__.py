"""Blocks, the exchange of arrays between them, and the sweep loop. Nothing here knows a model."""
