"""Methods with tools and programs."""
