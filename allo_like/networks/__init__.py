"""Neural networks: from PyTorch or ONNX, through one graph, to loop nests or a dataflow pipeline."""
