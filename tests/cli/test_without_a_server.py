"""Commands on a data directory, and what the command line does before it reaches any index."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import create_model

import knnd
from knnd.cli import app, run
from knnd.model.searches import Query
from knnd.server.config import ServerConfig
from scripts import generate
from tests.servers import SOURCE
from tests.test_docs import write_samples


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs a command line that must end with `status`, and returns its output, or its one line of error."""
    monkeypatch.chdir(tmp_path)
    write_samples(tmp_path)

    def call(line, status=0):
        ended = run(shlex.split(line))
        printed = capsys.readouterr()
        assert (ended, printed.err.count("\n")) == (status, bool(status)), printed.err
        return printed.err if status else printed.out

    return call


def parsed(line):
    bound = app.parse_args(shlex.split(line), print_error=False, exit_on_error=False)[1]
    return bound.args, bound.kwargs


def test_the_readme_goes_from_a_file_to_a_classifier_with_no_server(tmp_path, monkeypatch):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    lines = re.findall(r"^knnd ((?:import|evaluate|classify) iris.*?)(?: --data-dir \S+)?$", readme, re.MULTILINE)
    assert len(lines) == 3
    write_samples(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(SOURCE))
    for line in lines:
        words = [sys.executable, "-m", "knnd", *shlex.split(line), "--data-dir", "data"]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("setosa\n")


def test_every_command_works_on_a_directory_and_frees_it(command):
    def on_directory(line, status=0):
        return command(f"--data-dir data {line}", status)

    on_directory("import iris iris.csv --label -1 --header true --scale none")
    on_directory("configure iris -k3")
    assert "x1,setosa" in on_directory("classify iris new-flowers.csv --id specimen")
    assert json.loads(on_directory("query iris --id 0 --json -k 2"))["exact"]
    assert on_directory("configure iris -k 0", 1).startswith("knnd: --k: ")
    on_directory("backup iris iris.knnd")
    on_directory("restore copy iris.knnd")
    assert on_directory("export copy") == on_directory("export iris")
    assert on_directory("""export copy --filter '{"label": "setosa"}'""").count("\n") == 51
    on_directory("drop iris")
    with knnd.open("data") as database:
        assert [(index["name"], index["count"], index["k"]) for index in database.indexes()] == [("copy", 150, 3)]


def test_negative_values_and_options_between_them(command):
    command("create plane -d 2 --data-dir data")
    with knnd.open("data") as database:
        database.write("plane", [[-0.001, -2], [5, 5]], ids=["none", "far"])
    for values in ("-1e-3 -k 1 -2", "-k1 -1e-3,-2", "-.001, -2 --k=1", "'[-1e-3, -2]' -k 1"):
        [nearest] = json.loads(command(f"query plane {values} --json --data-dir data"))["neighbors"]
        assert (nearest["id"], nearest["distance"]) == ("none", 0)
    assert "far" in command("query plane --id none --data-dir data")


def test_a_directory_that_a_server_holds_is_refused(command, start_server, monkeypatch):
    server = start_server()
    assert "leave out --data-dir" in command(f"list --data-dir {server.data_dir}", 1)
    monkeypatch.setenv("KNND_URL", server.url)
    monkeypatch.setenv("KNND_DATA_DIR", str(server.data_dir))  # Only `serve` reads it.
    assert "No indexes yet" in command("list")


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("list --data-dir typo", 1, "no directory typo"),
        ("list --data-dir ''", 2, "empty"),
        ("--url http://127.0.0.1:1 create a -d 2 --data-dir typo", 2, "not both"),
        ("create a --data-dir typo", 2, "--dimension"),
        ("create a -d 1.5 --data-dir typo", 2, "not a whole number"),
        ("create a -d 2 --metric cosin --data-dir typo", 2, "cosine"),
        ("lsit", 2, "list"),
        ("serve --api-kye=SECRET", 2, "--api-kye"),
        ("serve --api-kye SECRET", 2, "--api-kye"),
        ("serve --api-key half SECRET", 2, "too many"),
        ("serve --api-key SECRET --read-only-key SECRET", 1, "must differ"),
    ],
)
def test_a_refusal_makes_no_directory_and_shows_no_key(command, line, status, cause):
    message = command(line, status)
    assert cause in message and "SECRET" not in message
    assert not Path("typo").exists()


def test_serve_has_an_option_for_every_setting(command):
    shown = command("serve --help")
    assert [name for name in ServerConfig.model_fields if f"--{name.replace('_', '-')}" not in shown] == []
    _, options = parsed("serve --no-short-cut --root-path /knn --allow-origin http://a --allow-origin http://b")
    config = ServerConfig.of(**options)
    assert (config.short_cut, config.root_path, config.allow_origin) == (False, "/knn", ["http://a", "http://b"])


def test_repeated_options():
    _, options = parsed("evaluate a -k 1-3,7 -k 9 --scale none,minmax --seed 1 --seed 2")
    assert options == {"k": [1, 2, 3, 7, 9], "scale": ["none", "minmax"], "seed": 2}
    _, options = parsed("import a b --na null --na -9 --features 'x,y' --label None")
    assert options == {"na": ["null", "-9"], "features": ["x,y"], "label": "None"}


def test_a_new_field_becomes_an_option(monkeypatch):
    model = create_model("Query", __base__=Query, __doc__="A query.", group_size=(int | None, None))
    monkeypatch.setattr(generate, "COMMAND_FIELDS", {model: {"vector", "id"}})
    assert "group_size: Annotated[int, option(" in generate.fields_source()


def test_bash_completes_commands_options_and_choices(command):
    script = command("completion bash")
    function = re.search(r"complete .*-F (\S+)", script)[1]
    for words, expected in [("cla", "classify"), ("query a --rad", "--radius"), ("create a --metric hav", "haversine")]:
        ask = f'COMP_WORDS=(knnd {words}); COMP_CWORD={len(words.split())}; {function}; echo "${{COMPREPLY[@]}}"'
        done = subprocess.run(["bash"], input=f"{script}\n{ask}", capture_output=True, text=True)
        assert done.stdout.split() == [expected], done.stderr
