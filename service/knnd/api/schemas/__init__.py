"""Request bodies, which are validated, and responses, which are only documented."""
