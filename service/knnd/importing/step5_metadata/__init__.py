"""The columns beside the features, as ids and JSON objects."""
