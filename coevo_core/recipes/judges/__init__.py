"""Recipes in which a judge gives the rewards, and may improve beside the solver."""
