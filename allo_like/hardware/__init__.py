"""Facts about devices and operators."""
