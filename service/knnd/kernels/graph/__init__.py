"""Linking and walking a graph."""
