"""The exact scan for many dimensions, over quantised vectors."""
