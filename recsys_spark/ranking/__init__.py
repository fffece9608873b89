"""The default lists: signals, candidates, and a ranker that is learned by rehearsal."""
