"""Types, and the entries of small integer tensors. Nothing here runs a graph."""
