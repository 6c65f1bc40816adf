"""What can be known of a value before the model runs: its type, entries and value."""
