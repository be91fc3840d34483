"""Which column is the label, the id, a feature or metadata. `assignment` is the way in."""
