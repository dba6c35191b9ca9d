"""Runs model-written Python. `runner` and `bubblewrap` are outside; the rest runs inside."""
