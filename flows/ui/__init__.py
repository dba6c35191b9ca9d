"""The process behind `coevo ui`, which runs the flows that people start from Prefect's pages."""
