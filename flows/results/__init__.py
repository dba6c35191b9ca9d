"""The results of a workspace, and the verdict that they support."""
