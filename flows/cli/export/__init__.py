"""Writes what `coevo export` puts beside the weights: the card, its example, and the data."""
