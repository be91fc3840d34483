"""Single queries right after a write, while the newest rows' metadata has not been read yet."""

import numpy as np
import pytest

import knnd


@pytest.mark.parametrize("options", [{"k": 5}, {"k": 5, "radius": 0.03}, {"radius": 0.03}])
def test_filters_and_labels_hold_for_the_newest_rows(options):
    random, count = np.random.default_rng(0), 2_000
    vectors, kinds = random.random((count, 2)), random.integers(3, size=count)
    with knnd.open() as db:
        db.create("a", 2)
        db.write("a", vectors, labels=kinds)
        db.wait_until_built("a")
        for id in random.integers(count, size=200):
            vectors[id], kinds[id] = random.random(2), random.integers(3)
            db.write("a", vectors[[id]], ids=[id], labels=kinds[[id]])
            for query in (random.random(2), vectors[id])[: 1 + id % 2]:
                wanted = int(random.integers(3))
                distances = np.where(kinds == wanted, np.linalg.norm(vectors - query, axis=1), np.inf)
                nearest = distances.argsort()[: options.get("k")]
                nearest = nearest[distances[nearest] <= options.get("radius", 2)]
                found = db.query("a", query, filter={"label": wanted}, **options)["neighbors"]
                assert [(each["id"], each["label"]) for each in found] == [(row, wanted) for row in nearest]
                [first] = db.query("a", query, k=1)["neighbors"]
                assert first["label"] == kinds[first["id"]]
