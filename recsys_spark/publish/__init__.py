"""Run folders, stored models and manifests."""
