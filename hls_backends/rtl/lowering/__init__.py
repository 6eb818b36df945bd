"""The passes that make a scheduled design ready for planning. `passes` lists them in order."""
