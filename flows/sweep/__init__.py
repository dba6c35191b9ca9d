"""Runs several recipes and seeds at one token budget, each in a workspace of its own."""
