"""The server's options. Each is a `knnd serve` flag and a KNND_* variable."""

import ipaddress
from pathlib import Path
from typing import Literal, Self

from pydantic import ByteSize, Field, SecretStr, model_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict


class ServerConfig(BaseSettings):
    """Run the service."""

    model_config = SettingsConfigDict(env_prefix="KNND_", env_ignore_empty=True, hide_input_in_errors=True)

    host: str = Field("127.0.0.1", description="The address to listen on. Any but loopback needs a key.")
    port: int = Field(8000, ge=0, le=65_535, description="0 picks a free one.")
    data_dir: Path = Field(Path("knnd-data"), description="Where indexes are stored.")
    threads: int | None = Field(None, ge=1, le=1_024, description="For searches and builds; all usable cores if unset.")
    api_key: SecretStr | None = Field(None, description="The key for every call. Prefer the variable to the flag.")
    read_only_key: SecretStr | None = Field(None, description="A key for callers that may only read.")
    no_auth: bool = Field(False, description="Listen beyond loopback without a key.")
    memory_limit: ByteSize | None = Field(
        None, description="What indexes may hold, e.g. 4GiB; under half of the container or machine if unset."
    )
    cluster: str | None = Field(None, description="A Ray cluster for indexes with shards: HOST:PORT, or auto.")
    shard_wait: float = Field(10, gt=0, description="Seconds that calls wait for a lost shard before they get a 503.")
    queue_limit: int = Field(1_024, ge=1, description="Small requests that may wait; a sixteenth as many long ones.")
    stall_timeout: float = Field(30, gt=0, description="Seconds that a client may stall while sending or receiving.")
    shutdown_timeout: float = Field(25, gt=0, description="Seconds from SIGTERM to exit, at most.")
    log_format: Literal["plain", "json"] = Field("plain", description="How log lines are written.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least that is logged.")
    access_log: bool = Field(False, description="Log every request.")

    @property
    def has_key(self) -> bool:
        return self.api_key is not None or self.read_only_key is not None

    @model_validator(mode="after")
    def _closed_by_default(self) -> Self:
        keys = [key_bytes(key) for key in (self.api_key, self.read_only_key) if key is not None]
        if not all(keys):
            raise PydanticCustomError("key", "a key is blank")
        if len(set(keys)) < len(keys):
            raise PydanticCustomError("key", "KNND_READ_ONLY_KEY must differ from KNND_API_KEY")
        if not (keys or self.no_auth or is_loopback(self.host)):
            advice = "set KNND_API_KEY, or pass --no-auth to let anyone who can reach it read and write"
            raise PydanticCustomError("key", f"'{self.host}' is not a loopback address: {advice}")
        return self


def key_bytes(key: SecretStr) -> bytes:
    """A key as it arrives in a header, which cannot carry the line end that secret files have."""
    return key.get_secret_value().strip().encode()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
