"""Recipes that each serve one kind of job."""
