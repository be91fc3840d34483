"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.datasets import load_iris

from tests.servers import SOURCE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
PRELUDE = (
    f'set -e; knnd() {{ "{sys.executable}" -m knnd "$@"; }}; curl() {{ command curl -sS --fail-with-body "$@"; }}\n'
)


def examples(page):
    """Python, and shell blocks that only call a running server. The others install, deploy or need a cluster."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if language == "python":
            yield [sys.executable, "-c"], block
        elif language in ("sh", "console") and "shards" not in block:
            lines = block.replace("\\\n", "").splitlines()
            commands = [line[2:] for line in lines if line.startswith("$ ")] if language == "console" else lines
            if all(re.match(r"curl |knnd (?!serve)", command) for command in commands):
                yield ["bash", "-c"], PRELUDE + "\n".join(commands)


def write_samples(folder):
    """Stand-ins for the reader's own files."""
    iris = load_iris()
    rows = [
        (",".join(map(str, row)), iris.target_names[kind]) for row, kind in zip(iris.data, iris.target, strict=True)
    ]
    labelled = "a,b,c,d,species\n" + "".join(f"{numbers},{name}\n" for numbers, name in rows)
    (folder / "iris.csv").write_text(labelled)
    (folder / "penguins.csv").write_text("island," + labelled.replace("\n", "\nDream,") + "1,NA,3,4,setosa\n")
    (folder / "new-flowers.csv").write_text("specimen,a,b,c,d\nx1,5.1,3.5,1.4,0.2\n")
    (folder / "datingTestSet.txt").write_text("".join(f"{i * 900}\t{i % 7}\t0.{i}\tkind{i // 20}\n" for i in range(60)))


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, start_server, tmp_path):
    key = {"KNND_API_KEY": "secret"} if "admin.create_key(" in page.read_text() else {}
    server = start_server(env=key)
    write_samples(tmp_path)
    env = os.environ | key | {"KNND_URL": server.url, "PYTHONPATH": str(SOURCE), "no_proxy": "127.0.0.1"}
    for interpreter, source in examples(page):
        source = source.replace("localhost:8000", server.url)
        run = subprocess.run([*interpreter, source], cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)
        assert run.returncode == 0, f"{source}\n{run.stdout}\n{run.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
