"""What is asked and how a reply is checked, apart from the method that trains on it."""
