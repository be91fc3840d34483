import pytest

from knnd.resources import threads


@pytest.fixture
def set_threads():
    """Sets the number of threads until the test ends."""
    yield threads.set_threads
    threads.set_threads(None)
