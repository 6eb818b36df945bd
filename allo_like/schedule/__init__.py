"""Checked schedule primitives."""
