"""Methods in which several copies of a model talk to each other, and each trains on its own."""
