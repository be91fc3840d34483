"""Reading ISO 8601 dates and times. The syntax is in docs/filters.md."""

from knnd.kernels.columns.texts import COLON, COMMA, QUOTE, SPACE
from knnd.kernels.compiler.jit import inline, inner, kernel
from knnd.model.arrays import Bytes, Ints

NO_INSTANT = -1
FRACTIONS_PER_SECOND = 10**18
_ZERO, _NINE, _PLUS, _MINUS, _DOT, _WEEK, _TIME, _UTC = b"09+-.Wtz"
_LOWER_CASE = 0x20
_SHORTEST = len('"20240301"')

# Each step takes a JSON string with its quotes. No step passes the closing one, so none needs the length.


@inline
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inner
def _digits(text: Bytes, at: int, count: int) -> tuple[int, int]:
    """Read `count` digits. Returns their number, or -1, and where it ends."""
    number = 0
    for i in range(at, at + count):
        if not _is_digit(text[i]):
            return -1, i
        number = 10 * number + text[i] - _ZERO
    return number, at + count


@inner
def _first_day(year: int, month: int) -> int:
    """Days since 1970 at the start of a month, which may be the 13th."""
    years, months = divmod(12 * year + month - 3, 12)  # From March, so that a leap day comes last.
    return 365 * years + years // 4 - years // 100 + years // 400 + (153 * months + 2) // 5 - 719_468


@inner
def _first_monday(year: int) -> int:
    fourth = _first_day(year, 1) + 3
    return fourth - (fourth + 3) % 7


@inline
def _date(text: Bytes) -> tuple[bool, int, int]:
    """Whether the text starts with a date, its days since 1970, and where it ends."""
    year, at = _digits(text, 1, 4)
    dashed = text[at] == _MINUS
    by_week = text[at + dashed] == _WEEK
    part, at = _digits(text, at + dashed + by_week, 2)
    if year < 0 or part < 1 or dashed != (text[at] == _MINUS):
        return False, 0, at
    day, at = _digits(text, at + dashed, 1 if by_week else 2)
    if by_week:
        days = _first_monday(year) + 7 * (part - 1) + day - 1
        return 1 <= day <= 7 and days < _first_monday(year + 1), days, at
    days = _first_day(year, part) + day - 1
    return part <= 12 and day >= 1 and days < _first_day(year, part + 1), days, at


@inner
def _clock(text: Bytes, at: int) -> tuple[int, bool, int]:
    """Hours, then perhaps minutes and seconds: their sum in seconds or -1, whether all three are there, the end."""
    seconds, unit = 0, 3600
    while True:
        number, at = _digits(text, at, 2)
        if number < 0 or number > (24 if unit == 3600 else 59 if unit == 60 else 60):
            return -1, False, at
        seconds += unit * number
        if unit == 1 or not (text[at] == COLON or _is_digit(text[at])):
            return seconds, unit == 1, at
        at, unit = at + (text[at] == COLON), unit // 60


@inline
def _instant(text: Bytes) -> tuple[int, int]:
    """Read a quoted date or time as whole seconds and a fraction, which is NO_INSTANT if it is neither."""
    is_date, days, at = _date(text)
    if not is_date:
        return 0, NO_INSTANT
    seconds = fraction = 0
    if text[at] == SPACE or text[at] | _LOWER_CASE == _TIME:
        seconds, has_seconds, at = _clock(text, at + 1)
        if not 0 <= seconds <= 86_400:
            return 0, NO_INSTANT
        if has_seconds and (text[at] == _DOT) | (text[at] == COMMA) and _is_digit(text[at + 1]):
            at, unit = at + 1, FRACTIONS_PER_SECOND
            while _is_digit(text[at]):
                unit //= 10
                fraction += unit * _digits(text, at, 1)[0]
                at += 1
        sign = at + (text[at] == SPACE)
        if text[at] | _LOWER_CASE == _UTC:
            at += 1
        elif (text[sign] == _PLUS) | (text[sign] == _MINUS):
            offset, _, at = _clock(text, sign + 1)
            if not 0 <= offset < 86_400:
                return 0, NO_INSTANT
            seconds += offset if text[sign] == _MINUS else -offset
    return 86_400 * days + seconds, fraction if at == len(text) - 1 else NO_INSTANT


@kernel
def parse(data: Bytes, offsets: Ints, seconds: Ints, fractions: Ints) -> None:
    """For each JSON value, its whole seconds since 1970 in UTC and the fraction, which is NO_INSTANT for any other."""
    for i in range(len(seconds)):
        text = data[offsets[i] : offsets[i + 1]]
        seconds[i], fractions[i] = 0, NO_INSTANT
        if len(text) >= _SHORTEST and text[0] == QUOTE:
            seconds[i], fractions[i] = _instant(text)
