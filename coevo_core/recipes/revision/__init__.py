"""Methods in which a model makes a first attempt, and then learns from trying again."""
