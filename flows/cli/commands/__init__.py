"""Each command of the command line is one function here."""
