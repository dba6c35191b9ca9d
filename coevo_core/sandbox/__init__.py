"""Runs model-written Python. `server` and all that it imports run inside the sandbox."""
