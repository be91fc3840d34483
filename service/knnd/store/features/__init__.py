"""The encoding of named features: numbers, categories and gaps become plain vectors, and can be read back."""
