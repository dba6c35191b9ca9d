"""What recipes are built from: their base classes, and the parts that several share."""
