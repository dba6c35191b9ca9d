"""What every process of coevo needs: its environment, its output and its errors."""
