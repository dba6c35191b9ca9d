"""Held-out questions with known answers."""
