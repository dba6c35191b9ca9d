"""Runs the stages that need a device on the workers of a Prefect work pool."""
