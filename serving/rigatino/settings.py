"""Process settings, read from RIGATINO_* environment variables."""

import difflib
import logging
import os
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)

from rigatino.errors import SetupError
from rigatino.validation import format_validation_error

_PREFIX = "RIGATINO_"
# Kubernetes defines these for every Service whose name starts with "rigatino".
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)(_|$)|_PORT(_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?)?$")

logger = logging.getLogger("rigatino")


class Settings(BaseModel):
    """Keyword arguments override the variables. pydantic-settings is not used: it adds 5% to a cold start."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    model_repository: Path | None = None
    calibration: Path | None = None
    triton_url: str | None = None
    triton_timeout_seconds: PositiveFloat = 30
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: PositiveInt | None = None

    max_bytes: PositiveInt = 3_000_000_000
    max_pixels: PositiveInt = 400_000_000

    api_key: SecretStr | None = None
    api_keys: tuple[SecretStr, ...] = ()  # includes api_key
    named_api_keys: dict[str, SecretStr] = {}
    rate_limits: dict[str, str] = {}  # by key name; "*" is the default
    cors_origins: tuple[str, ...] = ()
    timeout_seconds: PositiveFloat = 900
    idle_timeout_seconds: PositiveFloat = 60
    concurrency: PositiveInt = 2
    queue: int = Field(16, ge=0)
    workers: PositiveInt = 1

    job_directory: Path | None = None
    job_database_url: SecretStr | None = None
    job_storage_url: str | None = None
    job_concurrency: int = Field(2, ge=0)
    job_ttl_seconds: PositiveFloat = 86_400
    job_timeout_seconds: PositiveFloat = 86_400
    job_lease_seconds: float = Field(15, ge=2)
    job_max_bytes: PositiveInt = 20_000_000_000

    @model_validator(mode="before")
    @classmethod
    def _read_variables(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        """Lists are comma-separated, and an empty variable is unset."""
        values = {name: value for name, value in _get_variables().items() if name in cls.model_fields} | overrides
        for name in ("api_keys", "cors_origins"):
            if isinstance(values.get(name), str):
                values[name] = _split_list(values[name])
        if isinstance(values.get("named_api_keys"), str):
            values["named_api_keys"] = _parse_named_keys(_split_list(values["named_api_keys"]))
        if isinstance(values.get("rate_limits"), str):
            entries = (entry.rpartition("=") for entry in _split_list(values["rate_limits"]))
            values["rate_limits"] = {name.strip() or "*": limit for name, _, limit in entries}
        api_key = values.get("api_key")
        if isinstance(api_key, str):
            api_key = api_key.strip()
        if api_key:
            values["api_keys"] = [*values.get("api_keys", ()), api_key]
        return {name: value for name, value in values.items() if value != ""}

    @classmethod
    def load(cls, **overrides: Any) -> Settings:
        """Raises SetupError for invalid variables, and logs a warning for unknown ones."""
        if message := describe_unknown_variables():
            logger.warning(message)
        try:
            return cls(**overrides)
        except ValidationError as error:
            raise SetupError(f"Check the {_PREFIX}* variables. {format_validation_error(error, cls)}") from None

    @classmethod
    def load_for_server(cls) -> Settings:
        """Also raises SetupError where a misspelled variable or an empty secret could disable authentication."""
        if message := describe_unknown_variables():
            raise SetupError(message)
        settings = cls.load()
        for name in _get_variables():
            if name in ("api_key", "api_keys", "named_api_keys") and not (settings.api_keys or settings.named_api_keys):
                variable = _PREFIX + name.upper()
                raise SetupError(f"{variable} is set but contains no key. Unset it to serve without authentication.")
        return settings


def _get_variables() -> dict[str, str]:
    """Returns the RIGATINO_* variables by field name."""
    variables = {name.upper(): value for name, value in os.environ.items()}
    return {name.removeprefix(_PREFIX).lower(): value for name, value in variables.items() if name.startswith(_PREFIX)}


def _split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _parse_named_keys(entries: list[str]) -> dict[str, str]:
    """The error names an entry by its position, because its text may be a key."""
    keys: dict[str, str] = {}
    for position, entry in enumerate(entries, 1):
        name, _, key = map(str.strip, entry.partition("="))
        if (
            not (key.strip("=") and re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII))
            or name in keys
            or key in keys.values()
        ):
            raise ValueError(
                f"Entry {position} of RIGATINO_NAMED_API_KEYS must be NAME=KEY, with a unique name and key"
            )
        keys[name] = key
    return keys


def describe_unknown_variables() -> str:
    """Returns a sentence for each unknown RIGATINO_* variable, with the nearest known name."""
    sentences = []
    for name in sorted(_get_variables().keys() - Settings.model_fields.keys()):
        if not _SERVICE_LINK.search(variable := _PREFIX + name.upper()):
            nearest = _PREFIX + difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=0)[0].upper()
            sentences.append(f"{variable} is not a setting; the nearest is {nearest}. Rename or unset it.")
    return " ".join(sentences)
