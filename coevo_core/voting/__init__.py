"""Votes that stop drawing samples once the outcome is clear enough."""
