"""Asks DVC what is stale, and reads and mends DVC's files."""
