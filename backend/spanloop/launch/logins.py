"""The generated logins of a local installation, as a file of environment variables."""

import secrets
from pathlib import Path

from dotenv import dotenv_values
from pydantic import SecretStr

from spanloop.settings import STUDIO_FOLDER, Settings

_ADDRESS = "address.txt"
USERNAME = "admin@example.com"


def ensure_logins(path: Path) -> dict[str, str]:
    """Made once, because Label Studio takes the password and token only when it creates the user."""
    if not path.exists():
        token = secrets.token_hex(20)
        values = {
            "LABEL_STUDIO_USERNAME": USERNAME,
            "LABEL_STUDIO_PASSWORD": secrets.token_hex(10),
            "LABEL_STUDIO_USER_TOKEN": token,
            "LABEL_STUDIO_API_KEY": token,
            "BASIC_AUTH_USER": "spanloop",
            "BASIC_AUTH_PASS": secrets.token_hex(16),
        }
        draft = path.with_suffix(".tmp")
        draft.touch(mode=0o600)
        draft.write_text("".join(f"{name}={value}\n" for name, value in values.items()), encoding="utf-8")
        draft.replace(path)
    return {name: value or "" for name, value in dotenv_values(path).items()}


def add_worker_logins(path: Path) -> None:
    """For the PostgreSQL and Redis of docker-compose.yml. From then on, the backend uses them."""
    if "SPANLOOP_REDIS_URL" not in ensure_logins(path):
        database, redis = secrets.token_hex(16), secrets.token_hex(16)
        with path.open("a", encoding="utf-8") as file:
            file.write(
                f"POSTGRES_PASSWORD={database}\nSPANLOOP_DATABASE_URL=postgresql://postgres:{database}@postgres/postgres\n"
                f"QUEUE_PASSWORD={redis}\nSPANLOOP_REDIS_URL=redis://:{redis}@redis\n"
            )


def remember_address(settings: Settings, url: str) -> None:
    (settings.model_dir / STUDIO_FOLDER / _ADDRESS).write_text(url, encoding="utf-8")


def with_local_studio(settings: Settings) -> Settings:
    """Unless another is named, the Label Studio that `spanloop start` last ran on this MODEL_DIR."""
    folder = settings.model_dir / STUDIO_FOLDER
    if settings.label_studio_url or settings.label_studio_api_key or not (folder / _ADDRESS).is_file():
        return settings
    token = SecretStr(ensure_logins(folder / "logins.env")["LABEL_STUDIO_API_KEY"])
    url = (folder / _ADDRESS).read_text(encoding="utf-8")
    return settings.model_copy(update={"label_studio_url": url, "label_studio_api_key": token})
