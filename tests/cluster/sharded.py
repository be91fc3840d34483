"""A pytest plugin for the sandbox: it gives the shared server a two-node cluster, and every index three shards."""

import os

import pytest

from tests.cluster import sandbox

_OVERRIDES = {"server_options": ("--cluster", "auto"), "index_defaults": {"shards": 3}}


@pytest.fixture(scope="session", autouse=True)
def nodes():
    with sandbox.ray_nodes(2) as started:
        os.environ["RAY_ADDRESS"] = started.address
        yield started


def pytest_generate_tests(metafunc):
    """A plugin's fixtures lose to those of a conftest, but its parameters win."""
    for name, value in _OVERRIDES.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, [value], ids=[pytest.HIDDEN_PARAM], scope="session")
