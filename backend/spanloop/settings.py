"""Settings, from the environment and from a project's extra params."""

import ipaddress
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
import pydantic_core
from pydantic import (
    AliasChoices,
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from spanloop.errors import SpanloopError, describe
from spanloop.names import is_import_path

# The rest choose hosts, paths or code, so they are the operator's alone.
PROJECT_SETTINGS = (
    *("preset", "tagger", "features", "strategy", "forecaster", "batch", "budget", "audit_share", "seed"),
    *("fine_tune", "terms", "label_map", "blind_audits"),
)

# In MODEL_DIR. `spanloop start` keeps its Label Studio there, and so the annotations themselves.
STUDIO_FOLDER = "label-studio"

# What the preset "paper" sets, unless it is set by name.
_PAPER = {"tagger": "crfsuite", "strategy": "mix", "forecaster": "paper", "audit_share": 0.0}

_ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def _none_if_auto(value: Any) -> Any:
    return None if str(value).strip().lower() == "auto" else value


ForecasterName = Literal["ewaf", "paper", "exp3", "exp4"]
LogLevel = Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"], BeforeValidator(str.upper)]


class Settings(BaseSettings):
    """See docs/settings.md. Keyword arguments win over the environment."""

    model_config = SettingsConfigDict(
        env_prefix="SPANLOOP_",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )

    label_studio_url: str | None = Field(None, validation_alias=AliasChoices("label_studio_url", "label_studio_host"))
    label_studio_api_key: SecretStr | None = Field(None, validation_alias="label_studio_api_key")
    model_dir: Path = Field(
        default_factory=lambda: platformdirs.user_data_path("spanloop"), validation_alias="model_dir"
    )
    basic_auth_user: str | None = Field(None, validation_alias="basic_auth_user")
    basic_auth_pass: SecretStr | None = Field(None, validation_alias="basic_auth_pass")
    log_level: LogLevel = Field("INFO", validation_alias="log_level")

    browser_url: str | None = None
    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    preset: Annotated[Literal["default", "paper"], _ANY_CASE] = "default"
    tagger: str = "auto"
    features: Annotated[Literal["auto", "ner", "pos"], _ANY_CASE] = "auto"
    strategy: str = "mix"
    forecaster: Annotated[ForecasterName, _ANY_CASE] = "ewaf"
    encoder: str = "FacebookAI/xlm-roberta-base"
    entity_model: str = "dslim/bert-base-NER"
    fine_tune: Annotated[bool | None, BeforeValidator(_none_if_auto)] = None  # None: only on a GPU
    fine_tune_words: int = Field(20_000, ge=1)
    terms: Annotated[dict[str, list[str]] | str | None, NoDecode] = None
    start_model: str | None = None
    label_map: Annotated[dict[str, str], NoDecode] = {}
    text_hosts: str = ""
    keep_deleted_days: float = Field(30, ge=0, le=36_500)
    keep_predictions_hours: float = Field(24, gt=0, le=10**6)
    disk_budget: ByteSize = ByteSize(4 * 10**9)
    working_set_words: int = Field(60_000, ge=1)
    sync_seconds: float = Field(30, gt=0)
    batch: int = Field(10, ge=1, le=1000)
    budget: int | None = Field(None, ge=1, le=10**9)
    audit_share: float = Field(0.1, ge=0, le=1)
    blind_audits: bool = False
    report_seconds: float = Field(30, gt=0)
    seed: int = Field(0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _preset(given.get("preset")) | given

    @field_validator("tagger", "strategy")
    @classmethod
    def _strip(cls, name: str) -> str:
        return name.strip()

    @field_validator("label_studio_url", "browser_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url.strip(), re.IGNORECASE):
            raise ValueError("must be an address such as http://localhost:8080, with no login in it")
        return url and url.strip().rstrip("/")

    @field_validator("label_studio_api_key")
    @classmethod
    def _check_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        value = token.get_secret_value().strip()
        # An HTTP library would quote an illegal header, token and all, in its error.
        if not re.fullmatch(r"[!-~]+", value):
            raise ValueError("must be the token alone, with no spaces; copy it from Account & Settings")
        return SecretStr(value)

    @field_validator("database_url")
    @classmethod
    def _check_database(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.match(r"postgres(ql)?(\+\w+)?://", url.get_secret_value()):
            raise ValueError("must be like postgresql://user:password@host/name; leave it out for SQLite")
        return url

    @field_validator("redis_url")
    @classmethod
    def _check_redis(cls, url: SecretStr | None, known: ValidationInfo) -> SecretStr | None:
        if url and not re.match(r"(rediss?|unix)://", url.get_secret_value()):
            raise ValueError("must be like redis://:password@host:6379/0")
        if url and known.data.get("database_url", True) is None:
            raise ValueError("workers share a PostgreSQL database, so set SPANLOOP_DATABASE_URL as well")
        return url

    @field_validator("disk_budget")
    @classmethod
    def _check_budget(cls, size: ByteSize) -> ByteSize:
        if size < 10**8:
            raise ValueError("must be 100MB or more, with its unit, as in 4GB")
        return size

    @field_validator("model_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().resolve()

    @field_validator("encoder", "entity_model", "start_model")
    @classmethod
    def _absolute_if_folder(cls, model: str | None) -> str | None:
        return str(folder.resolve()) if model and (folder := Path(model).expanduser()).is_dir() else model

    @field_validator("terms", mode="before")
    @classmethod
    def _absolute_if_file(cls, terms: Any) -> Any:
        return str(Path(terms).expanduser().resolve()) if isinstance(terms, str | Path) and terms else terms or None

    @field_validator("label_map", mode="before")
    @classmethod
    def _read_pairs(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if given.lstrip().startswith("{"):
            return pydantic_core.from_json(given.encode())  # too deep a value is a ValueError there
        pairs = [[name.strip() for name in pair.split("=")] for pair in re.split("[,;]", given) if pair.strip()]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError("must be pairs such as PER=Person,LOC=Place")
        return dict(pairs)

    @classmethod
    def read(cls, **overrides: Any) -> Self:
        """The environment, over the file that SPANLOOP_ENV_FILE names."""
        given = {name: value for name, value in overrides.items() if value is not None}
        try:
            return cls(_env_file=os.environ.get("SPANLOOP_ENV_FILE"), **given)
        except ValidationError as error:
            named = re.sub(r"(^|; )(\w+):", lambda match: f"{match[1]}{variable(match[2])}:", describe(error))
            raise SpanloopError(f"Bad setting. {named}.") from None

    def for_project(self, params: Mapping[str, Any]) -> Self:
        """These settings under a project's own. Its preset wins over the operator's choice of methods."""
        if not params:
            return self
        inherited = self.model_dump()
        if "preset" in params:
            inherited |= _preset(params["preset"])
        try:
            return type(self)(**inherited | dict(params))
        except ValidationError as error:
            raise SpanloopError(f"extra_params.{describe(error)}.") from None

    def as_environment(self) -> dict[str, str]:
        """The variables that give a child process these same settings."""
        values = {name: value.get_secret_value() if isinstance(value, SecretStr) else value for name, value in self}
        values["label_map"] = json.dumps(self.label_map)
        # Terms that are not in a file may be more than a variable can hold.
        return {variable(name): str(value) for name, value in values.items() if not isinstance(value, dict | None)}

    def studio_access(self) -> tuple[str, str]:
        """Label Studio's address and token, without which tasks can be neither listed nor ordered."""
        if not (self.label_studio_url and self.label_studio_api_key):
            given = {"LABEL_STUDIO_URL": self.label_studio_url, "LABEL_STUDIO_API_KEY": self.label_studio_api_key}
            raise SpanloopError(
                f"Set {' and '.join(name for name, value in given.items() if not value)}. Spanloop needs "
                "Label Studio's address, and a token from its Account & Settings page."
            )
        return self.label_studio_url, self.label_studio_api_key.get_secret_value()

    def studio_link(self, project: int, task: int | None = None) -> str | None:
        """For a person to click."""
        root = self.browser_url or self.label_studio_url
        return root and f"{root}/projects/{project}/data" + ("" if task is None else f"?task={task}")

    @property
    def old_model_bytes(self) -> int:
        """Their part of the disk budget. The vector cache has the rest."""
        return self.disk_budget // 10

    @property
    def has_head_start(self) -> bool:
        return bool(self.terms or self.start_model)

    @property
    def credentials(self) -> tuple[str, str] | None:
        """The login that the backend asks of its callers."""
        if self.basic_auth_user and self.basic_auth_pass:
            return self.basic_auth_user, self.basic_auth_pass.get_secret_value()
        if self.basic_auth_user or self.basic_auth_pass:
            raise SpanloopError("Only one of BASIC_AUTH_USER and BASIC_AUTH_PASS is set. Set both, or neither.")
        return None

    def folder(self, name: str) -> Path:
        """A folder in MODEL_DIR that only its owner can enter, since texts may be confidential."""
        self.model_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.model_dir / name
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder


def _preset(name: object) -> dict[str, Any]:
    return (
        _PAPER if str(name).strip().lower() == "paper" else {key: Settings.model_fields[key].default for key in _PAPER}
    )


def read_params(extra_params: Any) -> dict[str, Any]:
    """A project's own settings, from a JSON object or a string that holds one."""
    try:
        params = json.loads(extra_params.strip() or "{}") if isinstance(extra_params, str) else extra_params
    except (ValueError, RecursionError) as error:
        raise SpanloopError(f'extra_params: not JSON ({error}). Write it as {{"batch": 5}}.') from None
    if not params:
        return {}
    if not isinstance(params, dict):
        raise SpanloopError('extra_params: must be a JSON object, such as {"batch": 5}.')
    params = {name.lower().removeprefix("spanloop_"): value for name, value in params.items()}
    for name, value in params.items():
        if name not in PROJECT_SETTINGS:
            raise SpanloopError(
                f"extra_params: a project cannot set {name[:50]!r}. It can set {', '.join(PROJECT_SETTINGS)}."
            )
        if name in ("tagger", "strategy") and is_import_path(str(value)):
            raise SpanloopError(
                f"extra_params.{name}: a project cannot load code. Set {variable(name)} where the backend runs."
            )
    if not isinstance(params.get("terms", {}), dict):
        raise SpanloopError(
            'extra_params.terms: a project cannot name a file. List them, as in {"terms": {"LOC": ["Oslo"]}}, '
            "or set SPANLOOP_TERMS where the backend runs."
        )
    return params


def variable(name: str) -> str:
    """The environment variable of a setting."""
    field = Settings.model_fields.get(name)
    shared_name = field is None or isinstance(field.validation_alias, str | AliasChoices)
    return name.upper() if shared_name else f"SPANLOOP_{name.upper()}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
