"""A folder of documents as passages, and search over them."""
