from tests.postgres.fixtures import postgres  # noqa: F401
