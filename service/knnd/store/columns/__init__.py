"""The columns that an in-memory table is made of."""
