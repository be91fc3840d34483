"""Indexes spread over shards in other processes. Only `ray_hosts` imports Ray."""
