"""How a method is written: its roles, its state, its phases, and what an episode can do."""
