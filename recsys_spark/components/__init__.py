"""One file for each thing that is trained, and what they share."""
