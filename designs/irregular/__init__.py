"""Kernels with data-dependent control and subscripts."""
