"""Quantising vectors, and scanning them."""
