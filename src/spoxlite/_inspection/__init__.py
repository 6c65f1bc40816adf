"""`stats`, `compare` and `to_python`: readers that use only the public API."""
