"""The commands, from paths in to a published run."""
