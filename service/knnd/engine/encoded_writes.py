"""The part of resolving a write that concerns its features: fitting the encoding, and making the vectors."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from knnd.model.arrays import Floats
from knnd.model.settings import Settings
from knnd.search.space import Space
from knnd.store.features import fitting
from knnd.store.features.columns import FeatureColumns
from knnd.store.features.encoder import Encoder
from knnd.store.filters.conditions import ExcludingAges
from knnd.store.points import Columns, Ids, Points
from knnd.store.protocol import View
from knnd.store.texts import Texts

Admit = Callable[[int], object]  # Holds memory for so many more points of the present width until the commit ends.


class Encoded(NamedTuple):
    """The settings after a write, and the vectors and gaps that it stores."""

    settings: Settings
    vectors: Floats | None
    gaps: Texts


def encoded(
    given: FeatureColumns | Floats | None, ids: Ids | None, settings: Settings, view: View, clear: bool, admit: Admit
) -> Encoded:
    """Encode what a write gives. `settings` have the write's changes, and `clear` says that no stored point stays."""
    before = view.state.settings
    if not (settings.encodes or before.encodes or isinstance(given, FeatureColumns)):
        return Encoded(settings, given, Texts.blank(0))
    if clear:
        is_renamed = settings.features != before.features or not settings.imputes
        settings = settings.model_copy(update={"categories": None, "medians": None if is_renamed else settings.medians})
    old, columns = Encoder.of(before), None
    if given is not None and len(given):
        encoder = Encoder.of(settings)
        columns = encoder.aligned(given if isinstance(given, FeatureColumns) else _decoded(given, settings, old))
        encoder.check_complete(columns, "vectors")
    if is_copied := settings.imputes and settings.medians is None and not clear:  # To take the medians.
        admit(view.count())
    settings = fitting.fitted(settings, old, lambda: kept(None if clear else view, ids if columns else None), columns)
    settings = before if settings == before else settings
    encoder, growth = Encoder.of(settings), max(0, settings.dimension / before.dimension - 1)
    if not encoder.keeps_vectors_of(old):
        stored = 0 if clear else view.count()
        admit(stored * (not is_copied) + math.ceil(growth * (stored + len(columns or ()))))
    if columns is None:
        return Encoded(settings, None, Texts.blank(0))
    return Encoded(settings, encoder.vectors(columns), encoder.gaps(columns))


def kept(view: View | None, replaced: Ids | None) -> Iterator[Points]:
    """The vectors of the stored points that a write leaves in place."""
    if view is not None and view.state.id_kind is not None:
        others = None if replaced is None else ExcludingAges(view.get(replaced, Columns())[1].ages)
        yield from view.chunks(Columns(vectors=True), others)


def recoded(points: Points, view: View, settings: Settings) -> Points:
    """Points of `view`, as they are stored once the index has `settings`."""
    before = view.state.settings
    return Encoder.of(settings).recoded(points, Encoder.of(before)) if settings.encodes or before.encodes else points


def _decoded(vectors: Floats, settings: Settings, old: Encoder) -> FeatureColumns:
    """The features that plain vectors stand for. A NaN in a vector is an error, never a gap."""
    if not (old.categorical and settings.categorical):
        return FeatureColumns(
            replace(Space.of(settings), dimension=settings.feature_count, divisors=None).checked(vectors)
        )
    vectors = replace(Space.of(old.settings), divisors=None).checked(vectors)
    old.check_one_hot(vectors)
    return old.decoded(Points(vectors=vectors))
