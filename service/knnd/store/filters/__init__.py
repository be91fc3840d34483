"""Filters: their syntax, and which rows they match."""
