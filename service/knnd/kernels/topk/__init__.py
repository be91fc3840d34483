"""Keeping, ordering and merging the nearest."""
