"""Provides the server and the pages around the flow in `flows/evolve.py`."""
