"""What Prefect needs around the flow in `flows/evolve.py`: its server, forms and pages."""
