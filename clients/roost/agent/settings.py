"""Decides which model to use, and says what is missing. Contacts nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from roost_protocol.errors import Code, RoostError
from roost_protocol.records import AgentSettings

DEFAULT_MAX_STEPS = 20
_OPENAI = "https://api.openai.com/v1"


@dataclass(frozen=True)
class ModelSettings:
    model: str
    base_url: str
    max_steps: int
    api_key: str | None = field(repr=False)


def choose(flags: AgentSettings, saved: AgentSettings, env: Mapping[str, str]) -> ModelSettings:
    model = flags.model or saved.model
    base_url = flags.base_url or saved.base_url or env.get("OPENAI_BASE_URL")
    api_key = env.get("OPENAI_API_KEY", "").strip() or None
    limits = (flags.max_steps, saved.max_steps, DEFAULT_MAX_STEPS)
    max_steps = next(limit for limit in limits if limit is not None)

    if not model:
        raise _unusable(
            "No model is set. Pass --model NAME and --base-url URL, or add to "
            "~/.config/roost/settings.json:\n"
            '"agent": {"model": "NAME", "base_url": "http://localhost:11434/v1"}'
        )
    if not base_url and not api_key:
        raise _unusable(
            f"Model '{model}' has no endpoint. Pass --base-url URL, or set OPENAI_API_KEY "
            "to use OpenAI's."
        )
    if base_url and not _is_http_url(base_url):
        raise _unusable("The model's base URL must look like http://localhost:11434/v1.")
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise _unusable("OPENAI_API_KEY holds a character that no key has. Copy it again.")
    if max_steps < 1:
        raise _unusable("--max-steps and `agent.max_steps` must be at least 1.")
    if not find_spec("openai"):
        raise _unusable(
            "Agent turns need the `openai` package. Install Roost with its `agent` extra: "
            "pip install '/path/to/roost[agent]'"
        )
    return ModelSettings(model, base_url or _OPENAI, max_steps, api_key)


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return url.scheme in ("http", "https") and has_address and text.isprintable()


def _unusable(message: str) -> RoostError:
    return RoostError(Code.CONFIG, message)
