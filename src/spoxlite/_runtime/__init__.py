"""All that evaluates a graph, and all that we know of onnxruntime."""
