"""Offers and runs the flows that people start from Prefect's pages."""
