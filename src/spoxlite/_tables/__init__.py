"""Lookups in constant data: by key, in either layout, and by order."""
