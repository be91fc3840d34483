"""Choosing a structure for some points, by measuring."""
