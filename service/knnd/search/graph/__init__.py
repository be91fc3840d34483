"""The approximate search: an HNSW graph, and the effort at which it reaches its recall."""
