"""The ONNX importer. It needs the extra `onnx`."""
