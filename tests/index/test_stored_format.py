"""Every release opens what earlier ones stored. Never regenerate `stored/`: for a new version, add a folder."""

import shutil
from pathlib import Path

import pytest

from knnd.storage.format import container
from tests.index.catalogs import opened, points_in, writing

STORED = Path(__file__).with_name("stored")
VERSIONS = range(1, container.VERSION + 1)

FRUIT = [
    ("pear", [3, 4], {}),
    ("é/#", [0.5, -1e9], {"tags": ["a", {"b": None}]}),
    ("apple", [1, 2], {"label": "green", "year": 2024}),
]
FRUIT_SETTINGS = {"metric": "manhattan", "scale": "minmax", "divisors": [4, 4], "features": ["mass", "width"], "k": 3}


def assert_is_fruit(index):
    assert points_in(index.view) == FRUIT
    assert index.describe().items() >= FRUIT_SETTINGS.items()
    assert index.view.state.column_types == {"year": "number"}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_data_directory_opens(tmp_path, version):
    with opened(shutil.copytree(STORED / f"v{version}" / "data", tmp_path / "data")) as catalog:
        assert_is_fruit(catalog.get("fruit"))
        embeddings = catalog.get("Embeddings.2")
        assert embeddings.describe().items() >= {"metric": "cosine", "dtype": "float32"}.items()
        assert points_in(embeddings.view) == [(2, [0, 0, 1], {}), (3, [0, 0.25, 1], {})]
        assert embeddings.write(writing([[1, 1, 1]])).ids.tolist() == [5]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_snapshot_file_is_restored(catalog, version):
    assert_is_fruit(catalog.restore("copy", STORED / f"v{version}" / "fruit.knnd", replace=False))
