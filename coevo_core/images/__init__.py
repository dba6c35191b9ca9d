"""Reads, keeps and draws the images that a prompt may show."""
