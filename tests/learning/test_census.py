"""The class sizes behind a balanced vote are a cache like any other."""

from knnd.learning import census
from knnd.store.filters.on_values import HasValue
from tests.index.catalogs import new, opened, writing

LABELLED = "label", HasValue("label")


def test_class_sizes_count_as_memory_and_can_be_dropped(tmp_path):
    with opened(tmp_path) as catalog:
        labels = [f"{number:01000}" for number in range(10)]
        view = catalog.create(new(), writing([[0, 0]] * 10, labels=labels)).view
        view.count(LABELLED[1])
        before = view.cache_bytes
        assert census.for_balancing(view, *LABELLED).sizes.tolist() == [1] * 10
        assert census.is_at_hand(view, *LABELLED)
        assert view.cache_bytes > before + 10_000
        view.drop_caches()
        assert not census.is_at_hand(view, *LABELLED)
