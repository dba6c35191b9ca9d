"""Keeps other users of the machine, and other pages in the browser, out of coevo's servers."""
