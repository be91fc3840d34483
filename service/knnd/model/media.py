"""Media types, headers and conventions that server and client share."""

FILE = "application/octet-stream"
FRAME = "application/vnd.knnd.frame"  # See `packed`.
PROBLEM = "application/problem+json"
PLACES_HEADER = "knnd-places"  # The places that an error names, such as `vectors[17]`, with commas between.
OPTIONS_HEADER = "knnd-options"  # Where its detail advises options, in characters: `40-51, 80-92`.
IDEMPOTENCY_HEADER = "idempotency-key"
# An export puts an apostrophe before a cell that starts so, lest a spreadsheet take it for a formula. An import takes
# one off again, so text that has one already needs a second.
FORMULA_START = r"'*[-=+@\t\r\n]"
