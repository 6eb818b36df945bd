"""The one definition of each layer, which the array operations, `library.nn` and the importers share."""
