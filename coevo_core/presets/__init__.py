"""Named settings. A recipe's own are laid over those of the same name in `sizes`."""
