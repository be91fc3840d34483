"""An index's points in this process's memory."""
