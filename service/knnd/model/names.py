"""The names of features and columns."""

import unicodedata


def folded(name: str) -> str:
    """The form in which names are compared."""
    return unicodedata.normalize("NFC", name.strip()).casefold()
