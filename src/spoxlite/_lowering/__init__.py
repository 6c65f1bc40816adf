"""From a graph to a plan: place nodes in graphs, convert opsets, choose names."""
