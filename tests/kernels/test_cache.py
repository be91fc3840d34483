"""An edit to any file that shapes a kernel must not leave its old machine code in use."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import knnd

KERNEL = """
from knnd.kernels.compiler.jit import kernel
from knnd.kernels.tiny.step import step

@kernel
def answer():
    return step() + 10
"""
STEP = """
from knnd.kernels.compiler.jit import inline
from knnd.kernels.tiny.constant import VALUE

@inline
def step():
    return VALUE + 200
"""
PROGRAM = "from knnd.kernels.tiny.entry import answer; print(answer(), len(answer.stats.cache_misses))"


def run(folder):
    """The answer of a new process, and whether it had to compile."""
    settings = {"PYTHONPATH": str(folder), "KNND_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder, env=os.environ | settings)
    answer, misses = map(int, output.split())
    return answer, misses > 0


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A copy of the package with a tiny kernel added, and that kernel in its cache."""
    folder = tmp_path_factory.mktemp("compiled")
    shutil.copytree(Path(knnd.__file__).parent, folder / "knnd", ignore=shutil.ignore_patterns("__pycache__"))
    (tiny := folder / "knnd/kernels/tiny").mkdir()
    for name, source in {"__init__": "", "entry": KERNEL, "step": STEP, "constant": "VALUE = 3000"}.items():
        (tiny / f"{name}.py").write_text(source)
    assert run(folder) == (3210, True)
    return folder


@pytest.fixture
def copy(compiled, tmp_path):
    return shutil.copytree(compiled, tmp_path / "copy")


def test_an_unedited_kernel_is_loaded(copy):
    assert run(copy) == (3210, False)


@pytest.mark.parametrize(
    ("file", "old", "new", "answer"),
    [
        ("tiny/entry.py", "10", "50", 3250),
        ("tiny/step.py", "200", "500", 3510),
        ("tiny/constant.py", "3000", "5000", 5210),
        ("compiler/jit.py", '"error_model": "numpy"', '"error_model": "python"', 3210),
        ("compiler/steps.py", "pass", "return", 3210),
    ],
)
def test_an_edit_compiles_the_kernel_again(copy, file, old, new, answer):
    path = copy / "knnd/kernels" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert run(copy) == (answer, True)
