"""What an index that exists expects of a file."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self


class IndexSchema(NamedTuple):
    """What the index expects of a file. A new one has no dimension yet."""

    dimension: int | None = None
    features: Sequence[str] | None = None
    metric: str | None = None
    categorical: Sequence[str] = ()
    label: str | None = None  # The names of these columns in earlier files.
    id: str | None = None
    replaced: bool = False  # Whether the file takes the place of all points.
    is_binding: bool = True  # Otherwise the file may bring other features.

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        dimension = len(settings["features"] or ()) or settings["dimension"]
        return cls(
            dimension, *map(settings.__getitem__, ("features", "metric", "categorical", "label_column", "id_column"))
        )
