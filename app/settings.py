"""Every setting. Each is also an environment variable: `port` is `RIATA_PORT`."""

import ipaddress
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

MIB = 2**20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RIATA_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    # Holds the SQLite database and the file broker, which stand in for a URL that is not set.
    data_dir: Path = Path("riata-data")
    database_url: SecretStr | None = None
    broker_url: SecretStr | None = None

    max_upload_bytes: PositiveInt = 1024 * MIB
    max_json_bytes: PositiveInt = 64 * MIB
    max_columns: PositiveInt = 100_000
    max_queued_fits: PositiveInt = 1000
    max_fit_seconds: PositiveFloat = 3600
    # What one worker's fits may take together. Unset, it follows the machine's memory.
    max_fit_bytes: PositiveInt | None = None

    # Fits that one worker runs at once. It keeps one more process for fits that prove short.
    concurrency: PositiveInt = 2
    short_fit_seconds: PositiveFloat = 5
    # A fit whose worker is silent for this long goes back to the queue.
    lease_seconds: float = Field(15, ge=1)
    warm_up: bool = True
    # For each of a process's two caches: tables and models.
    cache_bytes: PositiveInt = 512 * MIB
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: SecretStr | None) -> SecretStr | None:
        schemes = ("postgresql://", "postgresql+psycopg://", "postgres://")
        if url and not url.get_secret_value().startswith(schemes):
            raise ValueError("must start with postgresql://; leave it unset for SQLite")
        return url

    @field_validator("broker_url")
    @classmethod
    def _known_broker(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://")):
            raise ValueError("must start with redis://; leave it unset for the file broker")
        return url

    @property
    def on_loopback(self) -> bool:
        """Whether only this machine can reach `host`."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"
