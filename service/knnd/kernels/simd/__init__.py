"""Portable SIMD values and steps."""
