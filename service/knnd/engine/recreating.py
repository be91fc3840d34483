"""What an index keeps when an import makes it anew."""

from typing import Any

from knnd.model.settings import Settings

_ALWAYS = {"k", "class_weight", "missing", "ttl", "shards"}
_WITH_THE_METRIC = {"metric", "p", "dtype", "weights", "algorithm", "leaf_size", "split", "m", "ef_construction"}


def inherited_settings(old: Settings, given: dict[str, Any]) -> dict[str, Any]:
    """The settings that still make sense beside those `given`, which may name other features or another metric."""
    kept = set(_ALWAYS)
    if given.get("metric", old.metric) == old.metric:
        kept |= _WITH_THE_METRIC
        if old.recall_given:
            kept.add("recall")
        has_same_columns = (given.get("features"), given.get("categorical", [])) == (old.features, old.categorical)
        if isinstance(old.scale, str) or (old.features and has_same_columns):
            kept.add("scale")
    return old.model_dump(include=kept, exclude_none=True)
