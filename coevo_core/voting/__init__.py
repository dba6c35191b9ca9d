"""The vote on a question's answers, and the rules that end a clear one early."""
