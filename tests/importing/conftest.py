import itertools
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from knnd.engine.database import Database
from knnd.engine.operations import imports
from knnd.errors import KnndError
from knnd.model.imports import Import
from knnd.store.points import Points

_numbers = itertools.count()


class Stored(NamedTuple):
    report: SimpleNamespace
    ids: list
    vectors: list
    metadata: list
    texts: list

    @property
    def roles(self):
        return {column["name"]: column["role"] for column in self.report.columns}


class Importer:
    """Imports into one index, or with `fresh` into a new one."""

    def __init__(self, catalog, folder):
        self.catalog, self.folder, self.name = catalog, folder, f"index-{next(_numbers)}"

    def saved_as(self, text):
        return text

    def fresh(self):
        return Importer(self.catalog, self.folder)

    def __call__(self, content, mode=None, settings=None, **options):
        file = self.folder / "file"
        file.write_bytes(self.saved_as(content).encode() if isinstance(content, str) else content)
        request = Import(mode=mode, **settings or {}, **options)
        report = SimpleNamespace(**imports.import_file(self.catalog, self.name, request, file, self.folder))
        points = Points.concatenate(list(self.index.view.chunks()))
        texts = points.metadata
        return Stored(report, points.ids.tolist(), points.vectors.tolist(), texts.parsed(), texts.to_bytes())

    @property
    def index(self):
        return self.catalog.get(self.name)

    def refusal(self, content, **options):
        """The message. Nothing may have been stored."""
        before = self._sequences()
        with pytest.raises(KnndError) as caught:
            self(content, **options)
        assert self._sequences() == before
        return caught.value.detail

    def _sequences(self):
        return [index.view.state.sequence for index in self.catalog.indexes()]


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    opened = Database(tmp_path_factory.mktemp("data"))
    opened.load()
    yield opened
    opened.close()


@pytest.fixture
def load(catalog, tmp_path):
    yield Importer(catalog, tmp_path)
    for index in catalog.indexes():
        catalog.drop(index.view.state.settings.name)
