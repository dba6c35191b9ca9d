"""Updates a role from its rollouts."""
