"""`coevo report`: one page that needs no network."""
