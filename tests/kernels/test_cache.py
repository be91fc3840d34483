"""An edit to any file that shapes a kernel must not leave its old machine code in use."""

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import knnd
from knnd.kernels.compiler.jit import kernel
from knnd.kernels.compiler.turns import turn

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


def start(folder, **more):
    settings = {"PYTHONPATH": str(folder), "KNND_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
    environment = os.environ | settings | more
    return subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=folder, env=environment, stdout=subprocess.PIPE)


def outcome(process):
    """Its answer, and whether it had to compile."""
    answer, misses = map(int, process.communicate()[0].split())
    return answer, misses > 0


def run(folder):
    return outcome(start(folder))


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


def test_a_damaged_file_is_compiled_again_and_replaced(copy):
    [file] = [each for each in copy.glob("cache/*/answer-*") if not each.suffix]
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert [run(copy), run(copy)] == [(3210, True), (3210, False)]


def test_processes_that_need_a_kernel_together_compile_it_once(compiled, tmp_path):
    processes = [start(compiled, KNND_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert sorted(map(outcome, processes)) == [(3210, False), (3210, True)]


def test_a_turn_that_is_never_given_up_is_not_waited_for_without_end(tmp_path):
    with turn(tmp_path / "lock") as first, turn(tmp_path / "lock", patience=0.05) as second:
        assert (first, second) == (True, False)
    with turn(tmp_path / "lock") as third:
        assert third


def test_only_its_owner_may_enter_the_cache(compiled):
    assert [each.stat().st_mode & 0o077 for each in (compiled / "cache", *compiled.glob("cache/*"))] == [0, 0]


@pytest.mark.parametrize("was_enabled", [True, False])
def test_garbage_collection_is_left_as_it_was_even_if_compiling_fails(was_enabled, monkeypatch, tmp_path):
    monkeypatch.setenv("KNND_CACHE_DIR", str(tmp_path))
    gc.enable() if was_enabled else gc.disable()
    try:
        with pytest.raises(numba.TypingError):
            kernel(lambda number: number.missing)(1)
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("file", "old", "new", "answer"),
    [
        ("tiny/entry.py", "10", "50", 3250),
        ("tiny/step.py", "200", "500", 3510),
        ("tiny/constant.py", "3000", "5000", 5210),
        ("compiler/jit.py", '"error_model": "numpy"', '"error_model": "python"', 3210),
        ("compiler/pipeline.py", "        pass\n", "        return\n", 3210),
    ],
)
def test_an_edit_compiles_the_kernel_again(copy, file, old, new, answer):
    path = copy / "knnd/kernels" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    assert run(copy) == (answer, True)
