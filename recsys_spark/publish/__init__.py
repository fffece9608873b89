"""Run folders, gates, retention, views and the report."""
