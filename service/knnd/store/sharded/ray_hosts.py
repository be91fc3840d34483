"""Hosts as Ray actors. Ray places them, carries their calls and restarts them.

The actors belong to this process, so Ray ends them when it dies, however it dies.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NoReturn

import pydantic.v1  # noqa: F401  Ray and FastAPI both import it late, which fails if two threads do so at once.
import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from knnd.errors import InvalidInputError, UnavailableError
from knnd.resources import threads
from knnd.store.sharded.cluster import Cluster
from knnd.store.sharded.link import Reply, WorkerPool
from knnd.store.sharded.messages import Node, ShardLostError
from knnd.store.sharded.worker import Worker

_PROCESS_BYTES = 256 << 20  # What an empty shard takes.
_MEMORY_SHARE = 0.8  # Of a node's memory; the rest is for the processes themselves and for calls.
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Past 100 KB by default, a message goes through the object store, which only pays for megabytes.
    "RAY_max_direct_call_object_size": str(2 << 20),
}
_ACTOR_OPTIONS: dict[str, Any] = {
    "num_cpus": 0.01,  # Shards share their node's cores. More than 0 keeps them off a node that offers none.
    "memory": _PROCESS_BYTES,
    "scheduling_strategy": "SPREAD",
    "max_restarts": -1,
    "max_task_retries": 2,  # A broken connection then costs no reload.
    "max_concurrency": 16,
    "concurrency_groups": {"quick": 2, "write": 2, "status": 2},
    "enable_task_events": False,
}


class ShardActor:
    """A `Worker` as a Ray actor, with a method for each pool so that long reads hold up nothing else."""

    def __init__(self) -> None:
        own_id = ray.get_runtime_context().get_node_id()
        node = next(node for node in _nodes() if node["NodeID"] == own_id)
        threads.set_threads(max(1, int(node["Resources"]["CPU"])))
        limit = int(_MEMORY_SHARE * node["Resources"]["memory"])
        self._worker = Worker(Node(own_id, node["NodeManagerAddress"], limit))

    def long(self, message: bytes) -> bytes:
        return self._worker.handle(message)

    @ray.method(concurrency_group="quick")
    def quick(self, message: bytes) -> bytes:
        return self._worker.handle(message)

    @ray.method(concurrency_group="write")
    def write(self, message: bytes) -> bytes:
        return self._worker.handle(message)

    @ray.method(concurrency_group="status")
    def status(self, message: bytes) -> bytes:
        return self._worker.handle(message)


_RemoteShard: Any = ray.remote(**_ACTOR_OPTIONS)(ShardActor)


class RayHost:
    """The `Host` of one `ShardActor`."""

    def __init__(self) -> None:
        self._actor = _RemoteShard.remote()

    def send(self, pool: WorkerPool, message: bytes) -> Reply:
        try:
            return partial(_reply, getattr(self._actor, pool).remote(message))
        except RayError as error:
            return partial(_fail, _summary(error))

    def replace(self) -> None:
        self.stop()
        self._actor = _RemoteShard.remote()

    def stop(self) -> None:
        ray.kill(self._actor)


@contextmanager
def connected(address: str, patience: float) -> Iterator[Cluster]:
    """Join a running cluster, through a node of it on this machine."""
    if address == "local" or "://" in address:  # Ray would start a cluster of its own, or go through a slow proxy.
        raise InvalidInputError(f"cluster: give the head's HOST:PORT, or auto, not {address!r}")
    os.environ.update(_ENVIRONMENT)
    try:
        ray.init(address, configure_logging=False, log_to_driver=False, runtime_env={"env_vars": _ENVIRONMENT})
    except (RayError, OSError, RuntimeError, ValueError) as error:
        raise UnavailableError(f"cannot join the Ray cluster at {address}: {_summary(error)}") from None
    try:
        with closing(Cluster(_new_hosts, patience)) as cluster:
            yield cluster
    finally:
        ray.shutdown()


def _new_hosts(count: int) -> list[RayHost]:
    """Start hosts. If there is no node for shards yet they wait for one, since workers may join later."""
    offers = [node["Resources"] for node in _nodes() if node["Resources"].get("CPU")]
    capacity = sum(int(offer.get("memory", 0) // _PROCESS_BYTES) for offer in offers)
    if offers and count > capacity:
        problem = f"the cluster's nodes have memory for {capacity} shards at most, not {count}"
        raise InvalidInputError(f"{problem}; each takes {_PROCESS_BYTES >> 20} MiB when empty", "too_many_shards")
    return [RayHost() for _ in range(count)]


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def _reply(reference: "ray.ObjectRef[bytes]", seconds: float) -> bytes:
    try:
        return ray.get(reference, timeout=seconds)
    except GetTimeoutError:
        raise TimeoutError from None
    except RayTaskError:
        raise  # A fault in the call, not in the shard.
    except RayError as error:
        raise ShardLostError(_summary(error)) from None


def _fail(cause: str, seconds: float) -> NoReturn:
    raise ShardLostError(cause)


def _summary(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
