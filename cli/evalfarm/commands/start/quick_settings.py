"""Settings from `try`'s flags, for someone who has no settings file yet."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from evalfarm.embedded.reach import chosen, settings_file
from evalfarm_core.errors import BadInput, did_you_mean
from evalfarm_core.io.new_files import new_file

FILE = Path("evalfarm-try.toml")


class _Preset(NamedTuple):
    api: str
    base_url: str
    key_variable: str | None
    url_variable: str | None = None
    """The variable with which the vendor's own SDK is pointed at another address."""


PRESETS = {
    "openai": _Preset("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": _Preset("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "gemini": _Preset("openai", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "openrouter": _Preset("openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama": _Preset("openai", "http://localhost:11434/v1", None),
}
_CHOICES = f"{', '.join(PRESETS)}, or an OpenAI-compatible server's address, such as http://localhost:8000/v1"


def require_settings() -> None:
    if not chosen("url") and not settings_file().exists:
        raise BadInput(
            "There is no evalfarm.toml here, so say which model to try: add --provider openai --model NAME. "
            f"The provider is {_CHOICES}. Or let `evalfarm init` write a settings file.",
            code="bad_settings",
        )


def use_provider(provider: str, model: str | None, judge: str | None, key_variable: str | None) -> None:
    """Writes the settings, so that a run that pauses can be resumed, and has this command use them."""
    from evalfarm_core.settings.file import SettingsFile

    if not model:
        raise BadInput("--provider needs --model, with the name of a model that the provider serves.")
    existing = None if chosen("url") else settings_file()
    if existing is None or existing().farm.broker:
        raise BadInput("This farm's own settings name its providers. Leave out --provider.")
    # The same store and project, since the ledger there must know that these rows have been seen.
    farm = existing().farm.model_dump(include={"store", "project"}) if existing.exists else {}
    sections = {
        "farm": farm,
        "providers.main": _provider(provider, key_variable),
        "actor": {"provider": "main", "model": model},
        "judge": {"provider": "main", "model": judge or model},
        # Unset, the judge would be told that it grades a tutor.
        "run": {"subject": existing().run.subject if existing.exists else "assistant"},
    }
    lines = ["# `evalfarm try --provider` rewrites this file. To keep it, rename it to evalfarm.toml."]
    for title, values in sections.items():
        # A JSON string is also a TOML string.
        pairs = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items() if value]
        lines += ["", f"[{title}]", *pairs] if pairs else []
    with new_file(FILE, force=True) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")
        try:
            SettingsFile(draft)
        except BadInput as error:
            raise BadInput(error.message.replace(draft.name, "--provider"), code=error.code) from None
    click.get_current_context().meta["config"] = str(FILE)


@contextmanager
def saying_where_to_edit() -> Iterator[None]:
    """The farm's advice is to edit evalfarm.toml, which this user does not have yet."""
    try:
        yield
    except BadInput as error:
        if "evalfarm.toml" in error.message and FILE.exists() and not os.path.exists("evalfarm.toml"):
            error.message += f" To edit it, rename {FILE}, and leave out --provider and the model flags."
        raise


def _provider(name: str, key_variable: str | None) -> dict[str, object]:
    if "://" in name:
        preset = _Preset("openai", name, None)
    elif name.lower() in PRESETS:
        preset = PRESETS[name.lower()]
    else:
        raise BadInput(f'There is no provider "{name[:60]}".{did_you_mean(name, PRESETS)} Give {_CHOICES}.')
    elsewhere = os.environ.get(preset.url_variable or "")
    key = key_variable or preset.key_variable
    if key and not os.environ.get(key):
        if key_variable:
            raise BadInput("The variable that --api-key-env names is not set. Give its name, not the key.")
        if not elsewhere:
            raise BadInput(f"{key} is not set. Put your API key in that variable.", code="missing_key")
        key = None
    return {
        "api": preset.api,
        "base_url": elsewhere or preset.base_url,
        "api_key_env": key,
        # Ollama queues what it cannot serve yet, so it never says that it has had enough.
        "max_in_flight": 4 if name.lower() == "ollama" else None,
    }
