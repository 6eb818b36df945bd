"""Example accelerators."""
