"""Methods in which a model learns from how likely another finds each token."""
