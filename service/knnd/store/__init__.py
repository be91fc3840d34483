"""An index's points, behind the seam in `protocol`: in this process's memory, or in shards."""
