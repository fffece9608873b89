"""Sources, text files, storage and the session."""
