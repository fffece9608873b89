"""Saving and opening models, and writing tables."""
