"""Reads and compares what models write."""
