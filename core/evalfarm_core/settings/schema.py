"""The shape of evalfarm.toml."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, StringConstraints, field_validator, model_validator

from evalfarm_core.errors import BadInput, did_you_mean
from evalfarm_core.model.apis import BUILT_IN, Traits, traits_of
from evalfarm_core.model.roles import ROLES, Model, Role
from evalfarm_core.prompts.templates import PROMPTS
from evalfarm_core.records import Record

Policy = Literal["strict", "large-pack"]
Positive = Annotated[float, Field(gt=0)]
Price = Annotated[float, Field(ge=0, le=10**12)]

MAX_REPEATS = 1000
PLACEHOLDER_MODEL = "your-model-name"
_SET_BY_THE_FARM = {"model", "messages", "system", "stream", "n", "max_tokens", "max_completion_tokens"}
# Error messages quote the variable's name, so a pasted key must not pass for one. Real names have no run
# of 30 mixed letters and digits.
_RANDOM_WORD = re.compile(r"(?=[A-Z0-9]*[a-z])[A-Za-z0-9]{30}")


class _Section(Record):
    # TOML has types of its own, so `repeats = true` is a slip and not a way to write 1.
    model_config = ConfigDict(strict=True)


class FarmSettings(_Section):
    broker: str | None = Field(default=None, repr=False)
    store: str = ".evalfarm"
    project: str = "default"

    @field_validator("broker")
    @classmethod
    def _is_redis(cls, broker: str | None) -> str | None:
        if broker is not None and not broker.startswith(("redis://", "rediss://")):
            raise ValueError("must start with redis:// or rediss://; leave it out for an embedded farm")
        return broker


class ProviderSettings(_Section):
    api: str = "openai"
    base_url: str
    api_key_env: str | None = None
    api_key_header: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9-]+$")] | None = None
    """Sends the bare key in this header in place of the API's usual one; Azure wants "api-key"."""
    api_version: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]+$")] | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    structured_output: bool | None = None
    """Unset: ask for it, and stop asking if the server refuses."""
    alternating_roles: bool | None = None
    """Whether user and assistant must take turns. Unset: not until the server says so."""
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    output_tokens_per_minute: Positive | None = None
    max_in_flight: Annotated[int, Field(ge=1)] | None = None
    pool: Annotated[str, StringConstraints(min_length=1, max_length=100)] | None = None
    """All models of the providers that name this pool share one set of limits."""

    @property
    def traits(self) -> Traits:
        return traits_of(self.api)

    @field_validator("api")
    @classmethod
    def _is_installed(cls, api: str) -> str:
        traits_of(api)
        return api

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, base_url: str) -> str:
        try:
            parts = urlsplit(base_url)
            usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            usable = False
        if not usable or any(character.isspace() or not character.isprintable() for character in base_url):
            raise ValueError('must be an address such as "https://api.openai.com/v1"')
        if parts.username or parts.password:
            raise ValueError("must not hold a password, since runs record it; use api_key_env")
        return base_url

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and (not name.isascii() or not name.isidentifier() or _RANDOM_WORD.search(name)):
            raise ValueError(
                'must be the name of a variable, as in "OPENAI_API_KEY": no $, and not the key itself'
            )
        return name


class RoleSettings(_Section):
    provider: str
    model: Annotated[str, StringConstraints(max_length=256)] = ""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    options: dict[str, Any] = {}
    timeout: Positive = 300
    input_price_per_million: Price | None = None
    output_price_per_million: Price | None = None

    @field_validator("options")
    @classmethod
    def _leaves_the_request_whole(cls, options: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(_SET_BY_THE_FARM & options.keys()):
            raise ValueError(f'"{taken[0]}" is set by evalfarm; remove it from the options')
        return options

    def cost(self, input_tokens: float, output_tokens: float) -> float | None:
        """None while a price is unknown."""
        if self.input_price_per_million is None or self.output_price_per_million is None:
            return None
        spent = input_tokens * self.input_price_per_million + output_tokens * self.output_price_per_million
        return spent / 1e6


class RunSettings(_Section):
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS)] = 1
    max_attempts: Annotated[int, Field(ge=1, le=100)] = 5
    outage_seconds: Positive = 60
    """How long a pool may be down, or the fleet without workers, before a run pauses."""
    stall_seconds: Positive = 900
    """How long a run may go without progress for any other reason."""


class GateSettings(_Section):
    policy: Policy = "strict"
    cooldown_minutes: Annotated[float, Field(ge=0)] = 30


class Settings(_Section):
    farm: FarmSettings = FarmSettings()
    providers: dict[str, ProviderSettings] = {}
    actor: RoleSettings | None = None
    judge: RoleSettings | None = None
    learner: RoleSettings | None = None
    maintainer: RoleSettings | None = None
    proposer: RoleSettings | None = None
    run: RunSettings = RunSettings()
    gate: GateSettings = GateSettings()

    @model_validator(mode="after")
    def _roles_can_be_served(self) -> Self:
        for role in ROLES:
            if (section := self.section(role)) is None:
                continue
            provider = self.providers.get(section.provider)
            if provider is None:
                hint = did_you_mean(section.provider, self.providers) or " Add that section."
                raise ValueError(f"[{role}] names a provider with no [providers.{section.provider}].{hint}")
            if provider.traits.application and role != "actor":
                raise ValueError(
                    f'[{role}] cannot use api = "{provider.api}": only the actor may be an application'
                )
            if not provider.traits.application and not section.model:
                raise ValueError(f'[{role}] needs a model, as in model = "the-name-at-your-provider"')
        return self

    def section(self, role: Role) -> RoleSettings | None:
        section: RoleSettings | None = getattr(self, role)
        return section

    def model(self, role: Role) -> Model:
        """What a run freezes about the role. Raises `BadInput` if the settings do not fill it."""
        section = self.section(role)
        if section is None:
            raise BadInput(
                f"This needs a [{role}] section, with a provider and a model, in evalfarm.toml. "
                "Add one, or start from the settings that `evalfarm init` writes.",
                code="bad_settings",
            )
        if section.model == PLACEHOLDER_MODEL:
            raise BadInput(
                f'[{role}] in evalfarm.toml still says model = "{PLACEHOLDER_MODEL}". '
                "Name a model that your provider serves.",
                code="bad_settings",
            )
        provider = self.providers[section.provider]
        return Model(
            provider=section.provider,
            api=provider.api,
            base_url=provider.base_url,
            name=section.model or "application",
            max_tokens=section.max_tokens or provider.traits.default_max_tokens,
            temperature=section.temperature,
            options=section.options,
            prompt=PROMPTS.get(role, ""),
            traits=None if provider.traits == BUILT_IN.get(provider.api) else provider.traits,
        )

    def pool_of(self, model: Model) -> str:
        """The name of the set of limits that calls to this model count against."""
        provider = self.providers.get(model.provider)
        return provider.pool if provider and provider.pool else f"{model.provider}/{model.name}"
