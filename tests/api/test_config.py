import os

import psutil
import pytest
from pydantic import ValidationError

from knnd.server.config import ServerConfig
from knnd.server.process_memory import default_limit


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("KNND_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "example.org", ""])
def test_other_addresses_need_a_key_or_consent(host, monkeypatch):
    monkeypatch.setenv("KNND_API_KEY", "")
    with pytest.raises(ValidationError, match="KNND_API_KEY"):
        ServerConfig(host=host)
    assert ServerConfig(host=host, api_key="secret").has_key
    assert not ServerConfig(host=host, no_auth=True).has_key


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
def test_loopback_needs_no_key(host):
    assert not ServerConfig(host=host).has_key


@pytest.mark.parametrize("keys", [{"api_key": " \n"}, {"api_key": "secret", "read_only_key": "secret\n"}])
def test_blank_or_equal_keys_are_refused_without_being_shown(keys):
    with pytest.raises(ValidationError) as refusal:
        ServerConfig(**keys)
    assert "secret" not in str(refusal.value)


def test_options_come_from_variables(monkeypatch):
    monkeypatch.setenv("KNND_MEMORY_LIMIT", "2GiB")
    monkeypatch.setenv("KNND_API_KEY", "secret")
    config = ServerConfig()
    assert config.memory_limit == 2 << 30
    assert "secret" not in repr(config)


def test_the_default_memory_limit_follows_the_tightest_control_group(tmp_path):
    membership = tmp_path / "cgroup"
    assert default_limit(tmp_path, membership) < psutil.virtual_memory().total // 2
    membership.write_text("0::/pod/container\n")
    (tmp_path / "pod/container").mkdir(parents=True)
    (tmp_path / "pod/container/memory.max").write_text("max\n")
    (tmp_path / "pod/memory.max").write_text(f"{1000 << 20}\n")
    assert default_limit(tmp_path, membership) == 300 << 20
