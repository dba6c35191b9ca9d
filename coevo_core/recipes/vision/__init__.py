"""Recipes that write their own questions on a folder of images."""
