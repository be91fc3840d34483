"""The database and its indexes, with no HTTP in them. `planner` is the way in."""
