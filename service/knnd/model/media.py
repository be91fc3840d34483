"""Media types that server and client share."""

FRAME = "application/vnd.knnd.frame"  # See `knnd.model.packed`.
