"""Writes a solver and its prompt as a folder that plain transformers loads."""
