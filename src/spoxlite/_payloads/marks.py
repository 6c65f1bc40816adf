"""The marks that we leave in our files, and read back.

Those in a model are doc strings, since tensors and nodes have no metadata before IR version 10.
Files of earlier releases have them, so their text must not change.
"""

MAPPED_MARK = "Part of a hashed table. As external data, a runtime can map it."
"""On a weight that `export` puts in the data file even when one file could hold the model."""

TABLE_MARK = "Reads a table of spoxlite: "
"""On the last node of a lookup, before a JSON object. docs/tables.md has the format."""

FUNCTION_CALL_MARK = "Calls a local function."
"""On a call. Functions come last in a file, so this tells one that was cut before them."""

CUSTOM_OPERATOR_MARK = "A custom operator."
"""On a custom operator's node in a standard domain, which would look like a misspelt one."""

DATA_FILE_MARK = b"spoxlite stamp 1"
"""In a data file, after the stamp that it starts with."""

GUARD_PREFIX = "spoxlite.stamp."
"""Starts the name of each value of the guard, which compares these two at run time."""
STAMP_IN_DATA, STAMP_IN_MODEL = GUARD_PREFIX + "in_data", GUARD_PREFIX + "in_model"
