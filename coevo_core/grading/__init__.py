"""Reading and comparing what models write."""
