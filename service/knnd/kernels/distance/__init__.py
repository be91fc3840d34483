"""Distances, and checks on the vectors that they are taken between."""
