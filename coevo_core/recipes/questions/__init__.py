"""R-Zero and its relatives, in which a model writes questions for itself."""
