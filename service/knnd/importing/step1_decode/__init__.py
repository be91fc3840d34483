"""Bytes to lines of UTF-8 text, in temporary files."""
