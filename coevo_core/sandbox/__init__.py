"""Runs model-written code. `server`, `queries` and all that they import run inside the sandbox."""
