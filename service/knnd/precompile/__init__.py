"""Compiling kernels before anyone waits for them: beside a starting server, or into an image."""
