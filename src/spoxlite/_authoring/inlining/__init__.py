"""Other people's models as ordinary nodes."""
