"""Turns metadata objects into the JSON texts that are stored, and refuses those that would not come back the same."""

import math
import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from knnd.errors import InvalidInputError, Place
from knnd.kernels.columns import json_merge, json_paths
from knnd.model import limits
from knnd.model.arrays import Bytes, Ints
from knnd.store.texts import Texts

Metadata = dict[str, Any]

_SLICE = 4096  # orjson holds the GIL, so give it a little at a time.
_SEED = secrets.randbits(63)  # Callers choose the keys, so they must not be able to choose collisions.
_UNSTORABLE = "holds a number that is not finite, an integer beyond 64 bits, text that is not Unicode, or is too deep"


def encode(objects: Sequence[Metadata | None], first: int = 0) -> Texts:
    """One JSON text for each object. An error numbers the objects from `first`."""
    starts = range(0, len(objects), _SLICE)
    parts = [_encode_slice([item or {} for item in objects[at : at + _SLICE]], first + at) for at in starts]
    return Texts.concatenate(parts)


def with_labels(texts: Texts, labels: Sequence[Any]) -> Texts:
    """The same metadata with the field `label` set."""
    parts = []
    for start in range(0, len(labels), _SLICE):
        objects = texts.slice(start, start + _SLICE).parsed()
        for item, label in zip(objects, labels[start : start + _SLICE], strict=True):
            item["label"] = label
        parts.append(_encode_slice(objects, start))
    return Texts.concatenate(parts)


def merged(texts: Texts, patches: Texts) -> Texts:
    """Each text with a JSON merge patch applied: that of its row, or the only one. A null removes its key."""
    patch_bytes = len(patches.data) * (len(texts) if len(patches) == 1 else 1)
    data, offsets = np.empty(len(texts.data) + patch_bytes, np.uint8), np.empty(len(texts) + 1, np.int64)
    stack = np.empty((limits.METADATA_LEVELS + 1, 4), np.int64)
    slots = np.empty(min(len(patches.data), limits.METADATA_BYTES), np.int64)
    sides = (texts.data, texts.offsets), (patches.data, patches.offsets)
    json_merge.merge_patches(*sides, stack, slots, _SEED, (data, offsets))
    return _within_limit(data, offsets, 0)


def _encode_slice(objects: list[Metadata], first: int) -> Texts:
    listed = _lossless_json(objects)
    if listed is None:
        raise _refusal(first + [_lossless_json([item]) for item in objects].index(None), _UNSTORABLE)
    if len(objects) == 1 and listed.count(b"{") + listed.count(b"[") <= limits.METADATA_LEVELS:  # The usual write.
        text = Texts.of([listed[1:-1] if objects[0] else b""])
        return _within_limit(text.data, text.offsets, first)
    data, offsets = np.empty(len(listed), np.uint8), np.empty(len(objects) + 1, np.int64)
    levels = np.empty(len(objects), np.int64)
    json_paths.split_objects(np.frombuffer(listed, np.uint8), data, offsets, levels)
    if levels.max() > limits.METADATA_LEVELS:
        raise _refusal(first + int(levels.argmax()), f"is nested more than {limits.METADATA_LEVELS} levels deep")
    return _within_limit(data, offsets, first)


def _within_limit(data: Bytes, offsets: Ints, first: int) -> Texts:
    if offsets[-1] > limits.METADATA_BYTES and (sizes := np.diff(offsets)).max() > limits.METADATA_BYTES:
        raise _refusal(first + int(sizes.argmax()), f"takes {sizes.max()} bytes; the limit is {limits.METADATA_BYTES}")
    return Texts(data[: offsets[-1]], offsets)


def _lossless_json(objects: list[Metadata]) -> bytes | None:
    """The objects as a JSON list, or None if JSON cannot hold one of their values."""
    try:
        listed = orjson.dumps(objects)
    except orjson.JSONEncodeError:
        return None
    # orjson writes NaN and infinity as null.
    return None if b"null" in listed and not _all_finite(objects) else listed


def _all_finite(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_all_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def _refusal(position: int, problem: str) -> InvalidInputError:
    return InvalidInputError((Place("metadata", position), f" {problem}"), "invalid_metadata")
