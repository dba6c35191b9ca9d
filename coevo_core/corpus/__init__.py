"""Reads a folder of documents as passages, and searches them."""
