"""When an index's snapshots are taken."""
