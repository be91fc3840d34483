"""The fixture `postgres`, for any conftest.py to import."""

import os

import pytest


@pytest.fixture(scope="session")
def postgres():
    """A running `Postgres`. Where there is none to run, its tests skip, except in CI."""
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    try:
        from tests.postgres.instance import Postgres, find_programs
    except ImportError as error:
        give_up(f"the postgres extra is not installed: {error}")
    if find_programs() is None:
        give_up("PostgreSQL is not installed; scripts/install-postgres does that")
    try:
        instance = Postgres().__enter__()
    except PermissionError as error:
        give_up(f"PostgreSQL cannot be run by a user other than root: {error}")
    yield instance
    instance.__exit__()
