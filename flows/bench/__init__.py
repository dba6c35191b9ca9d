"""`coevo bench`: coevo and its peers, timed in turn on the same work."""
