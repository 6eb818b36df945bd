"""Allo's import paths for asking which vendor tools are installed."""

from allo_like.backend import hls

__all__ = ["hls"]
