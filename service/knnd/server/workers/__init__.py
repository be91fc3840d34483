"""`--workers`: several servers on one port, under a supervisor."""
