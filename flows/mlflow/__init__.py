"""What MLflow shows: runs, their status and their models."""
