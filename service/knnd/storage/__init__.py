"""The data directory, the write log and the snapshot format."""
