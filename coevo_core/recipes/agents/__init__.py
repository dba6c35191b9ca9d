"""Recipes that turn episodes into skills, tools and prompts, for later prompts to hold."""
