"""What users call to write a graph and to turn it into a model."""
