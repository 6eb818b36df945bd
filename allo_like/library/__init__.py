"""Kernels that ship with the language."""
