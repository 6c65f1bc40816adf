"""A file or proto becomes a validated graph, once."""
