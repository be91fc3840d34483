"""Media types and headers that server and client share."""

FILE = "application/octet-stream"
FRAME = "application/vnd.knnd.frame"  # See `packed`.
PROBLEM = "application/problem+json"
PLACES_HEADER = "knnd-places"  # The places that an error names, such as `vectors[17]`, with commas between.
OPTIONS_HEADER = "knnd-options"  # Where its detail advises options, in characters: `40-51, 80-92`.
IDEMPOTENCY_HEADER = "idempotency-key"
