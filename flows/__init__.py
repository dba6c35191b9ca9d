"""Runs the stages through Prefect and DVC, and shows their results in the terminal and MLflow."""
