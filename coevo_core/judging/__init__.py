"""A model as a judge: its prompts, and how its verdicts are read."""
