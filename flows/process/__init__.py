"""Gives every process of coevo its environment, its output and its errors."""
