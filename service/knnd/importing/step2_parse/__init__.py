"""A `Source` for each format."""
