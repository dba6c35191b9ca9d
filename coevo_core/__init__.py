"""Holds the methods, as a library that knows nothing of Prefect, DVC or MLflow."""
