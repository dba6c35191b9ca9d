"""Several recipes and seeds at one token budget. Each run is a workspace of its own."""
