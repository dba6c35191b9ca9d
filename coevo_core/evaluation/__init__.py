"""Turns graded replies into scores."""
