"""The errors of every door. The server turns them into problem documents, and the client turns those back."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, Self


class Place(NamedTuple):
    """Where in a request an error lies: a field and, if that is a column, a row of it."""

    field: str
    row: int | None = None

    def __str__(self) -> str:
        return self.field if self.row is None else f"{self.field}[{self.row}]"

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`."""
        field, _, row = text.strip().removesuffix("]").partition("[")
        return cls(field, int(row) if row else None)


class Option(NamedTuple):
    """An option that an error advises, such as `mode=append`. The command line words it as `--mode append`."""

    name: str
    value: str | None = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """The inverse of `str`."""
        name, has_value, value = text.partition("=")
        return cls(name, value if has_value else None)


class KnndError(Exception):
    """The base of knnd's errors. `detail` names the cause and the place; `code` is stable, for programs.

    The message may be given in parts, so that places and options stay data: `(Place("ids", 3), " is no integer")`.
    """

    status = 500
    title = "Internal error"
    code = "internal_error"

    def __init__(self, detail: str | Sequence[str | Place | Option], code: str | None = None) -> None:
        self._word([detail] if isinstance(detail, str) else detail)
        if code is not None:
            self.code = code

    @property
    def places(self) -> list[Place]:
        """The places that the message names, in its order."""
        return [part for part in self.parts if isinstance(part, Place)]

    @property
    def field(self) -> str | None:
        """The field of the request that is at fault, if the error is about one."""
        return next((place.field for place in self.places), None)

    @property
    def row(self) -> int | None:
        """The row of that field, if the error is about one."""
        return next((place.row for place in self.places), None)

    def relocate(self, renamed: Callable[[Place], Place | str]) -> None:
        """Name each place as the caller knows it, such as a line of a file."""
        self._word(renamed(part) if isinstance(part, Place) else part for part in self.parts)

    def renumber_rows(self, first_row: int) -> None:
        """Make the rows of an error about a slice of some input count from the start of the whole."""
        self.relocate(lambda place: place if place.row is None else Place(place.field, place.row + first_row))

    def reword(self, worded: Callable[[Option], str]) -> None:
        """Spell each option as the caller would give it."""
        self._word(worded(part) if isinstance(part, Option) else part for part in self.parts)

    @property
    def option_spans(self) -> list[tuple[int, int]]:
        """Where each option starts and ends in `detail`, counted in characters."""
        spans = pairwise(accumulate((len(str(part)) for part in self.parts), initial=0))
        return [span for part, span in zip(self.parts, spans, strict=True) if isinstance(part, Option)]

    def locate(self, places: Iterable[Place], option_spans: Iterable[tuple[int, int]] = ()) -> None:
        """Take back the places and the options of a message that travelled as text."""
        spans: list[tuple[int, int, Place | Option]] = []
        end = 0
        for place in places:
            if (start := self.detail.find(str(place), end)) >= 0:
                spans.append((start, end := start + len(str(place)), place))
        spans += [(start, end, Option.parse(self.detail[start:end])) for start, end in option_spans]
        parts: list[str | Place | Option] = []
        done = 0
        for start, end, part in sorted(spans, key=lambda span: span[0]):
            if start >= done:
                parts += [self.detail[done:start], part]
                done = end
        self._word([*parts, self.detail[done:]])

    def _word(self, parts: Iterable[str | Place | Option]) -> None:
        self.parts = tuple(parts)
        self.detail = "".join(map(str, self.parts))
        self.args = (self.detail,)


class UnauthorizedError(KnndError):
    """The key is missing or wrong."""

    status, title, code = 401, "Unauthorized", "unauthorized"


class ForbiddenError(KnndError):
    """The caller may not do this."""

    status, title, code = 403, "Forbidden", "forbidden"


class NotFoundError(KnndError):
    """There is no such index, point or path."""

    status, title, code = 404, "Not found", "not_found"


class ConflictError(KnndError):
    """The request does not fit what is stored, as when a name is taken."""

    status, title, code = 409, "Conflict", "conflict"


class PreconditionFailedError(KnndError):
    """A conditional header is not met."""

    status, title, code = 412, "Precondition failed", "precondition_failed"


class TooLargeError(KnndError):
    """The body or file is past its limit."""

    status, title, code = 413, "Too large", "too_large"


class InvalidInputError(KnndError, ValueError):
    """The input is at fault, and nothing was stored."""

    status, title, code = 422, "Invalid input", "invalid_input"


class UnavailableError(KnndError):
    """The request cannot be served just now."""

    status, title, code = 503, "Unavailable", "unavailable"


def stopping() -> UnavailableError:
    return UnavailableError("the server is stopping", "stopping")


class OutOfSpaceError(KnndError):
    """The disk or the memory limit has no room, and nothing was stored."""

    status, title, code = 507, "Out of disk or memory", "out_of_space"
