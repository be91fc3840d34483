"""The kernels that an image carries."""

import os
import subprocess
import sys

import numpy as np
import pytest

import knnd
from knnd.kernels.compiler import jit
from knnd.kernels.compiler.levels import LEVELS, best_level
from knnd.precompile.prebuild import prebuild, use_usual_kernels
from knnd.search.space import Space

AVX512, AVX2, SSE4 = LEVELS
RUNNABLE = LEVELS[LEVELS.index(best_level()) :] if best_level() else ()
# Tells the CPU that was compiled for, and whether the kernel had to be compiled.
PROGRAM = """
import sys, numba.core.codegen
numba.core.codegen.get_host_cpu_features = lambda: sys.argv[1]
from knnd.search.space import Space, first_invalid, np
assert Space(1, dtype=sys.argv[2]).checked(np.ones((1, 1))) == 1
print(numba.config.CPU_NAME, bool(first_invalid.stats.cache_misses))
"""


def features(level):
    return level.environment["NUMBA_CPU_FEATURES"]


def use_one_kernel():
    Space(1).checked(np.ones((1, 1)))


@pytest.fixture(scope="module")
def prebuilt(tmp_path_factory):
    if not RUNNABLE:
        pytest.skip("kernels are prebuilt only for x86-64")
    prebuild(folder := tmp_path_factory.mktemp("prebuilt"), use_one_kernel)
    return folder


def run(prebuilt, cache, offered, dtype):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_CPU")}
    settings = {"KNND_PREBUILT_DIR": str(prebuilt), "KNND_CACHE_DIR": str(cache)}
    settings["PYTHONPATH"] = os.pathsep.join(sys.path)
    return subprocess.check_output([sys.executable, "-c", PROGRAM, offered, dtype], env=inherited | settings, text=True)


@pytest.mark.parametrize(
    ("offered", "level"),
    [
        (features(AVX512) + ",+amx-tile", AVX512),
        (features(AVX512).replace("+avx512vnni", "-avx512vnni"), AVX2),
        (features(AVX2).replace("+fma", "-fma"), SSE4),
        ("+neon,+dotprod", None),
    ],
)
def test_a_cpu_gets_the_highest_level_that_it_has_in_full(offered, level):
    assert best_level(offered) == level


def test_every_level_is_built_and_any_user_may_read_it(prebuilt):
    assert [file.stat().st_mode & 0o777 for file in prebuilt.glob("*/*")] == [0o644] * len(LEVELS)


@pytest.mark.parametrize("level", RUNNABLE, ids=lambda level: level.name)
def test_a_cpu_finds_its_level_whatever_else_it_has(prebuilt, tmp_path, level):
    assert run(prebuilt, tmp_path, features(level) + ",+sha,-xop", "float64").split() == [level.name, "False"]
    assert not list(tmp_path.iterdir())


def test_another_kernel_is_compiled_once_into_the_cache(prebuilt, tmp_path):
    assert [run(prebuilt, tmp_path, features(SSE4), "float32").split()[1] for _ in range(2)] == ["True", "False"]
    assert len(list(prebuilt.glob("*/*"))) == len(LEVELS)


def test_the_examples_leave_nothing_to_compile_for_usual_indexes():
    use_usual_kernels()
    known, random = jit.variants_in_use(), np.random.default_rng(1)
    kinds = [(2, "euclidean", 1), (5, "manhattan", 1), (40, "chebyshev", 1), (96, "dot", 1), (384, "cosine", 0.9)]
    with knnd.open() as db:
        for dimension, metric, recall in kinds:
            for dtype in ("float32", "float64"):
                points = random.random((1_500, dimension))
                db.create("usual", dimension, metric=metric, dtype=dtype, recall=recall)
                db.write("usual", points, metadata=[{"label": row % 3, "year": row} for row in range(len(points))])
                db.wait_until_built("usual")
                db.query("usual", points[0], filter={"year": {"$lt": 900}})
                db.classify_batch("usual", points[:200])
                db.drop("usual")
    assert jit.variants_in_use() == known
