"""The levels of x86-64 that an image has kernels for, so that they fit whichever model of CPU it runs on."""

import os
from typing import NamedTuple

import numba
from numba.core import codegen

PREBUILT_VARIABLE = "KNND_PREBUILT_DIR"


class Level(NamedTuple):
    """A CPU as LLVM names it, and every feature that its code may use."""

    name: str
    features: tuple[str, ...]

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make Numba compile for it."""
        return {"NUMBA_CPU_NAME": self.name, "NUMBA_CPU_FEATURES": ",".join(f"+{each}" for each in self.features)}


_SSE4 = ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_AVX2 = (*_SSE4, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_AVX512 = (*_AVX2, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl", "avx512vnni")
LEVELS = (Level("x86-64-v4", _AVX512), Level("x86-64-v3", _AVX2), Level("x86-64-v2", _SSE4))


def best_level(features: str | None = None) -> Level | None:
    """The highest level that a CPU with these features can run; by default this one. None if it is no x86."""
    offered = (codegen.get_host_cpu_features() if features is None else features).split(",")
    return next((level for level in LEVELS if all(f"+{each}" in offered for each in level.features)), None)


def target_prebuilt_level() -> None:
    """Where kernels are prebuilt, compile the rest for the same level: one kernel lays out what another reads."""
    is_chosen = numba.config.CPU_NAME is not None or numba.config.CPU_FEATURES is not None
    if os.environ.get(PREBUILT_VARIABLE) and not is_chosen and (level := best_level()):
        os.environ.update(level.environment)
        numba.config.reload_config()
