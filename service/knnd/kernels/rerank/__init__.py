"""Giving candidates their reported distances."""
