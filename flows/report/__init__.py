"""`coevo report` writes one page that needs no network."""
