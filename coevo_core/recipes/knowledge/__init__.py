"""Recipes that teach a model from a source which it then does without."""
