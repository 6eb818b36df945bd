"""What every built module shares: the calling convention."""
