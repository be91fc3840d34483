"""The classes of the label column."""

from collections import Counter
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from knnd.importing import cells
from knnd.importing.step5_metadata.json_values import Values
from knnd.model.names import folded

_MOST_CLASSES = 1_000


def classes_of(labels: Values, positions: pa.Array) -> list[dict[str, Any]] | None:
    """Each label with its count, the commonest first. None if there are very many, or they are of several types."""
    if len(labels.json) > _MOST_CLASSES or not labels.type:
        return None
    counts: Counter[Any] = Counter()
    for text, count in zip(labels.json.to_pylist(), np.bincount(positions).tolist(), strict=False):
        try:
            counts.update({orjson.loads(text): count} if text else {})
        except orjson.JSONDecodeError:  # Storing it will name the row.
            return None
    return [{"label": label, "count": count} for label, count in counts.most_common()]


def notes_on(classes: list[dict[str, Any]]) -> list[str]:
    texts = [each["label"] for each in classes if isinstance(each["label"], str)]
    spellings = Counter(map(folded, texts))
    alike = sorted((text for text in texts if spellings[folded(text)] > 1), key=folded)
    return [f"These labels differ only in case, and are separate classes: {cells.listed(alike)}."] if alike else []
