"""An accelerator design language in Python."""
