"""The worker behind `coevo ui`. Prefect imports the flows by name, so they cannot live here."""

from flows.prefect.deployments import serve_deployments

if __name__ == "__main__":
    serve_deployments()
