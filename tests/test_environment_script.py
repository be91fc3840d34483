"""scripts/environment, on a Python that cannot finish a virtualenv."""

import os
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "scripts" / "environment"
# The install is left out: a shell function takes the place of the virtualenv's python.
USE = 'set -euo pipefail; source "$0"; python() { :; }; use_environment; echo "$VIRTUAL_ENV"'


def test_a_half_made_virtualenv_is_explained_and_then_finished(tmp_path):
    venv, python = tmp_path / "venv", tmp_path / "python"

    def run(stand_in):
        python.write_text(f'#!/bin/sh\nreal="{sys.executable}"\n{stand_in}\nexec "$real" "$@"\n')
        python.chmod(0o755)
        env = os.environ | {"PYTHON": str(python), "KNND_VENV": str(venv)}
        return subprocess.run(["bash", "-c", USE, SCRIPT], env=env, capture_output=True, text=True)

    as_on_debian = """case "$2" in
      venv) "$real" "$@" --without-pip; rm "$3"/bin/activate*; exit 1;;
      *ensurepip*) exit 1;;
    esac"""
    for _ in range(2):
        failed = run(as_on_debian)
        assert failed.returncode and "install python3-venv" in failed.stderr
    mended = run('[ "$2" = venv ] && set -- "$@" --without-pip')
    assert (mended.returncode, mended.stdout.strip()) == (0, str(venv))
