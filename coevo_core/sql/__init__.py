"""Reads a user's database, runs queries on it in the sandbox, and writes queries to practise."""
