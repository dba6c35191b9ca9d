"""`coevo doctor`: whether this machine can run these settings."""
