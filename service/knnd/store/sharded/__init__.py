"""A store whose points are spread over shards in other processes.

The process that holds the journal is the coordinator. It has a `Link` to each shard, and a `Host` carries the link's
calls to a `Worker`, which holds the `Shard`.
"""
