"""Shows the runs, their status and their models in MLflow."""
