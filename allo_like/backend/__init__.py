"""Allo's import paths for asking which vendor tools are installed."""
