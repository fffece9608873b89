"""Splits, metrics and tuning."""
