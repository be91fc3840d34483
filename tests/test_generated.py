"""What the client knows about the operations comes from their definitions."""

import pytest

from scripts import generate


@pytest.mark.parametrize("file", generate.FILES, ids=lambda file: file.name)
def test_generated_files_are_up_to_date(file):
    assert file.read_text() == generate.FILES[file](), "run python scripts/generate.py"
