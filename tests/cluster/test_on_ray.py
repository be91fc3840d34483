"""Runs the API's contract tests and those in on_ray/ against a real cluster, in one sandbox: Ray is slow to start."""

import re

import pytest

from tests.cluster import sandbox


def test_the_contract_and_failures_on_a_real_cluster(tmp_path):
    if obstacle := sandbox.obstacle():
        pytest.skip(obstacle)
    options = "-q", "-p", "tests.cluster.sharded", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inside"
    options += "-k", "not (fixed_settings and shards)"  # They are fixed only without a cluster.
    inner = sandbox.run("-m", "pytest", *options, "tests/api/contract", "tests/cluster/on_ray", timeout=1_200)
    assert inner.returncode == 0, "see the captured output"


def test_ray_is_not_started_outside_the_sandbox():
    with pytest.raises(RuntimeError, match="refusing to start Ray"), sandbox.ray_nodes(1):
        pass


@pytest.mark.parametrize("path", ["docs/cluster.md", "compose.yaml"])
def test_the_steps_for_starting_ray_switch_off_its_outside_contacts(path):
    before_the_head = (sandbox.ROOT / path).read_text().partition("ray start --head")[0]
    assert "echo '{}' > ~/ray_bootstrap_config.yaml" in before_the_head
    assert re.search(r'RAY_USAGE_STATS_ENABLED(=|: ")0', before_the_head)
    assert re.search(r"RAY_USAGE_STATS_REPORT_URL(=|: )http://127\.0\.0\.1:9/", before_the_head)
