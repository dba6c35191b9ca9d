"""Reads the results of a workspace, and reaches the verdict that they support."""
