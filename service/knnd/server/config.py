"""The server's options. Each is a `knnd serve` flag and a KNND_* variable."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, SecretStr, ValidationError, model_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from knnd.model.validation import refusal

_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/\s]+")


def _origins(given: Any) -> Any:
    """A variable lists them with commas. Browsers send an origin in lower case, and without a closing slash."""
    listed = given.split(",") if isinstance(given, str) else given
    return [origin.strip().rstrip("/").lower() if isinstance(origin, str) else origin for origin in listed]


class AppConfig(BaseSettings):
    """The options of the application, whichever server runs it."""

    model_config = SettingsConfigDict(env_prefix="KNND_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Field(Path("knnd-data"), description="Where indexes are stored.")
    database: SecretStr | None = Field(
        None, description="Store them in PostgreSQL instead, which servers can share: postgresql://USER@HOST/NAME."
    )
    stale_reads: float = Field(0, ge=0, description="Seconds that reads go on while that database cannot be reached.")
    threads: int | None = Field(None, ge=1, le=1_024, description="For searches and builds; all usable cores if unset.")
    api_key: SecretStr | None = Field(None, description="The key for every call. Prefer the variable to the flag.")
    read_only_key: SecretStr | None = Field(None, description="A key for callers that may only read.")
    no_auth: bool = Field(False, description="Listen beyond loopback without a key.")
    allow_origin: Annotated[list[str], NoDecode, BeforeValidator(_origins)] = Field(
        [], description="Let pages from this origin call, such as https://app.example.com (repeatable)."
    )
    root_path: str = Field(
        "", pattern=r"^(/[A-Za-z0-9._~-]+)*/?$", description="The prefix under which a proxy serves it, such as /knn."
    )
    memory_limit: ByteSize | None = Field(
        None, description="What indexes may hold, e.g. 4GiB; under half of the container or machine if unset."
    )
    cluster: str | None = Field(None, description="A Ray cluster for indexes with shards: HOST:PORT, or auto.")
    shard_wait: float = Field(10, gt=0, description="Seconds that calls wait for a lost shard before they get a 503.")
    queue_limit: int = Field(1_024, ge=1, description="Small requests that may wait; a sixteenth as many long ones.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least that is logged.")
    access_log: bool = Field(False, description="Log every request.")

    @classmethod
    def of(cls, **options: Any) -> Self:
        """`options` over the variables. An error never echoes the input, which may hold a key."""
        try:
            return cls(**options)
        except ValidationError as error:
            raise refusal(error, "option", cls.model_fields) from None

    @property
    def has_key(self) -> bool:
        return self.api_key is not None or self.read_only_key is not None

    @property
    def is_local(self) -> bool:
        """Whether only this machine is known to reach the server."""
        return False

    def _why_a_key_is_needed(self) -> str:
        return "an app cannot know who reaches it: give api_key or set KNND_API_KEY, or pass no_auth=True"

    @model_validator(mode="after")
    def _closed_by_default(self) -> Self:
        keys = [key_bytes(key) for key in (self.api_key, self.read_only_key) if key is not None]
        if not all(keys):
            raise PydanticCustomError("key", "a key is blank")
        if len(set(keys)) < len(keys):
            raise PydanticCustomError("key", "KNND_READ_ONLY_KEY must differ from KNND_API_KEY")
        if not (keys or self.no_auth or self.is_local):
            raise PydanticCustomError(
                "key", f"{self._why_a_key_is_needed()} to let anyone who can reach it read and write"
            )
        if not all(map(_ORIGIN.fullmatch, self.allow_origin)):
            raise PydanticCustomError("origin", "an allowed origin must look like https://app.example.com, or be *")
        if self.stale_reads and self.database is None:
            raise PydanticCustomError("stale_reads", "--stale-reads needs --database")
        if "*" in self.allow_origin and not keys:
            raise PydanticCustomError("origin", "allowing every origin needs a key, or any web page could write")
        return self


class ServerConfig(AppConfig):
    """The options of `knnd serve`, which owns its socket and its process."""

    host: str = Field("127.0.0.1", description="The address to listen on. Any but loopback needs a key.")
    port: int = Field(8000, ge=0, le=65_535, description="0 picks a free one.")
    workers: int = Field(1, ge=1, le=256, description="Processes on the one port; more than one needs --database.")
    short_cut: bool = Field(True, description="Answer small searches and writes below FastAPI, for speed.")
    stall_timeout: float = Field(30, gt=0, description="Seconds that a client may stall while sending or receiving.")
    shutdown_timeout: float = Field(25, gt=0, description="Seconds from SIGTERM to exit, at most.")
    log_format: Literal["plain", "json"] = Field("plain", description="How log lines are written.")

    @model_validator(mode="after")
    def _workers_share_a_database(self) -> Self:
        if self.workers > 1 and self.database is None:
            raise PydanticCustomError("workers", "--workers needs --database: a data directory belongs to one process")
        return self

    @property
    def is_local(self) -> bool:
        return is_loopback(self.host)

    def _why_a_key_is_needed(self) -> str:
        return f"'{self.host}' is not a loopback address: set KNND_API_KEY, or pass --no-auth"


def key_bytes(key: SecretStr) -> bytes:
    """A key as it arrives in a header, which cannot carry the line end that secret files have."""
    return key.get_secret_value().strip().encode()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
