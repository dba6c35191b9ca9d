"""Calls the user's own checker or reward functions, in a process that can be given up on."""
