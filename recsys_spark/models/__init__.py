"""One file for each method, behind one scoring interface."""
