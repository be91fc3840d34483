"""Reading and writing JSON without holding the GIL for long."""
