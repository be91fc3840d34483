"""The kd-tree, the ball tree and the plain scan, which share one layout."""
