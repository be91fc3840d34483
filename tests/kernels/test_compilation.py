"""Kernels under other compiler settings, and in a second process.

Mark a test `kernels` to have it run here too. One variant of each kernel is enough, as each is compiled afresh.
"""

import pytest

from tests.programs import python

COUNT_COMPILATIONS = """
from numba.core import event
from knnd.search import build, space
with event.install_recorder("numba:compile") as recorder:
    build.warm(space.Space(3))
print(len(recorder.buffer))
"""


@pytest.mark.parametrize(
    "settings",
    [{"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}],
    ids=["bounds checks", "generic CPU"],
)
def test_marked_tests_pass_with(settings):
    assert " passed" in python("-m", "pytest", "-m", "kernels", "-xq", "-p", "no:cacheprovider", **settings)


def test_a_second_process_compiles_nothing():
    python("-c", COUNT_COMPILATIONS)
    assert python("-c", COUNT_COMPILATIONS).strip() == "0"


def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    (tmp_path / "file").touch()
    program = "import numpy; from knnd.search.space import Space; print(Space(1).checked(numpy.ones((1, 1))))"
    assert python("-c", program, KNND_CACHE_DIR=str(tmp_path / "file" / "cache")).strip() == "[[1.]]"
