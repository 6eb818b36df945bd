"""From typed Python to the loop IR."""
