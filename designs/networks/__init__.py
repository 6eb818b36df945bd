"""Neural networks in PyTorch. They need the extra `torch`, and for `--via onnx` the extra `onnx`."""
