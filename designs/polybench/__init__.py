"""The PolyBench kernels, written from their mathematics."""
