"""`coevo bench` times coevo and its peers in turn on the same work."""
