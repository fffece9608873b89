"""One file for each value of `recommend.method`, and what they share."""
