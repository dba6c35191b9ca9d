"""`coevo doctor` finds out whether this machine can run these settings."""
