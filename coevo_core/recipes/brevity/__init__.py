"""Methods that teach a model to reach its answers in fewer tokens."""
