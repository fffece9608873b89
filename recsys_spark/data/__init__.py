"""The types that hold ratings and items, and cleaning a table into them."""
