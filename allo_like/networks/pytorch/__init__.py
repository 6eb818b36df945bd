"""The PyTorch importer. It needs the extra `torch`."""
