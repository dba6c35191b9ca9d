"""What coevo asks of DVC, and what it reads from DVC's files."""
