"""A REST nearest-neighbour service."""
