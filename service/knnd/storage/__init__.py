"""Durability: the journal seam, the data directory behind it, and the stored format."""
