"""Reads and makes the held-out questions, whose answers are known."""
