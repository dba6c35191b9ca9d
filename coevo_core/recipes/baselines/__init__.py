"""Methods with no challenger, to compare the others with."""
