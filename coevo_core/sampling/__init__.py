"""Draws replies from a model, and scores given ones."""
