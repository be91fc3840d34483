import pytest

from knnd.resources import clock
from tests.index.catalogs import SetClock, new, opened


@pytest.fixture
def data_path(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def catalog(data_path):
    with opened(data_path) as catalog:
        yield catalog


@pytest.fixture
def empty_index(catalog):
    return catalog.create(new())


@pytest.fixture
def set_clock(monkeypatch):
    monkeypatch.setattr(clock, "now", stopped := SetClock())
    return stopped
