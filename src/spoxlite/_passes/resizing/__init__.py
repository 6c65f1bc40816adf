"""`with_shapes`: other lengths for a model's inputs, and for the constants that held the old."""
