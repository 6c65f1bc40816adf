"""From a graph to a plan: place nodes in scopes, convert opsets, choose names."""
