"""Tables in; checked, de-duplicated and numbered blocks out."""
