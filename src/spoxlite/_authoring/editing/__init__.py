"""Making a graph again with changes: the one pass behind every edit, cut and call of a Model."""
