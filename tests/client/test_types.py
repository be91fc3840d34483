"""The methods' types come from the operations' definitions."""

from scripts import generate_types


def test_the_types_are_up_to_date():
    assert generate_types.TARGET.read_text() == generate_types.source(), "run python scripts/generate_types.py"
