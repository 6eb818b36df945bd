"""Processes side by side: their FIFOs, the RAMs that they share, and lock step."""
