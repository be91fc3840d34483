"""Work on columns: texts, keys, JSON, masks and votes."""
