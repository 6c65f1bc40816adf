"""What an operator is, and the one kind of table that finds a rule for it."""
