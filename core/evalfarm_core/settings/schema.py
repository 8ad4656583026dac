"""The shape of evalfarm.toml."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    StringConstraints,
    field_validator,
    model_validator,
)

from evalfarm_core.errors import BadInput, did_you_mean
from evalfarm_core.model.apis import BUILT_IN, Traits, is_azure, traits_of
from evalfarm_core.model.goals import DEFAULT_MARGIN
from evalfarm_core.model.roles import ROLES, Model, Role
from evalfarm_core.model.usage import Prices
from evalfarm_core.prompts.templates import prompt_for
from evalfarm_core.records import Record
from evalfarm_core.settings.broker_tls import verifying
from evalfarm_core.settings.guidance import read_guidance
from evalfarm_core.settings.list_prices import has_standard_prices, list_prices

Policy = Literal["strict", "large-pack", "sequential"]
Positive = Annotated[float, Field(gt=0)]
Price = Annotated[float, Field(ge=0, le=10**12)]

MAX_REPEATS = 1000
PLACEHOLDER_MODEL = "your-model-name"
_SET_BY_THE_FARM = {"model", "messages", "system", "stream", "n", "max_tokens", "max_completion_tokens"}
# What both vendors charge to write a cache entry, against the price of input.
_CACHE_WRITE_FACTOR = 1.25
_FORM_OF_A_REQUEST = {
    "headers_env",
    "api_version",
    "max_tokens_field",
    "structured_output",
    "alternating_roles",
    "later_system_messages",
}
_FRAMING_HEADERS = {"content-length", "content-type", "transfer-encoding"}
# Error messages quote the variable's name, so a pasted key must not pass for one. Real names have no run
# of 30 mixed letters and digits.
_RANDOM_WORD = re.compile(r"(?=[A-Z0-9]*[a-z])[A-Za-z0-9]{30}")


def _variable_name(name: str) -> str:
    if not name.isascii() or not name.isidentifier() or _RANDOM_WORD.search(name):
        raise ValueError(
            'must be the name of a variable, as in "OPENAI_API_KEY": no $, and not the key itself'
        )
    return name


Variable = Annotated[str, AfterValidator(_variable_name)]
"""The name of an environment variable that holds a secret."""
Header = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9-]+$")]
ModelName = Annotated[str, StringConstraints(min_length=1, max_length=256)]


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
        return broker and verifying(broker)


class ProviderSettings(_Section):
    api: str = "openai"
    base_url: str = ""
    function: str = ""
    """As "module:name", in place of `base_url`, for an API that calls Python."""
    version: Annotated[str, StringConstraints(min_length=1, max_length=256)] | None = None
    """Stands for an application's code, which the farm cannot see. Change it whenever that changes."""
    api_key_env: Variable | None = None
    api_key_header: Header | None = None
    """Sends the bare key in this header in place of the API's usual one; Azure wants "api-key"."""
    headers_env: dict[Header, Variable] = {}
    """More headers, each with the variable that holds its value."""
    api_version: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]+$")] | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    structured_output: bool | None = None
    """Unset: ask for it, and stop asking if the server refuses."""
    alternating_roles: bool | None = None
    """Whether user and assistant must take turns. Unset: not until the server says so."""
    later_system_messages: bool | None = None
    """Whether the server reads every system message. Unset: a worker finds out."""
    prompt_cache: bool | None = None
    """Whether to mark shared instructions for caching. Unset: where the model is known to take a mark."""
    batch_poll_seconds: Positive = 30
    requests_per_minute: Positive | None = None
    tokens_per_minute: Positive | None = None
    output_tokens_per_minute: Positive | None = None
    max_in_flight: Annotated[int, Field(ge=1)] | None = None
    pool: Annotated[str, StringConstraints(min_length=1, max_length=100)] | None = None
    """All models of the providers that name this pool share one set of limits."""

    @property
    def traits(self) -> Traits:
        traits = traits_of(self.api)
        if traits.token_limit_counts == "larger" and (
            is_azure(self.base_url) or self.api_key_header == "api-key"
        ):
            return traits.model_copy(update={"token_limit_counts": "sum"})
        return traits

    @property
    def address(self) -> str:
        return f"python:{self.function}" if self.function else self.base_url or self.api

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        examples = {"base_url": "https://api.openai.com/v1", "function": "app:reply"}
        wanted = self.traits.address_key or "no address"
        for key, example in examples.items():
            if key == self.traits.address_key and not getattr(self, key):
                raise ValueError(f'needs {key}, as in {key} = "{example}"')
            if key != self.traits.address_key and getattr(self, key):
                raise ValueError(f'api = "{self.api}" takes {wanted}, not {key}; remove {key}')
        return self

    @field_validator("function")
    @classmethod
    def _names_a_function(cls, function: str) -> str:
        module, _, name = function.partition(":")
        if module.endswith(".py") or not all(map(str.isidentifier, f"{module}.{name}".split("."))):
            raise ValueError('must be a module and a function, as in "app:reply" for reply in app.py')
        return function

    @field_validator("headers_env")
    @classmethod
    def _leaves_the_message_whole(cls, headers: dict[str, str]) -> dict[str, str]:
        if taken := [name for name in headers if name.lower() in _FRAMING_HEADERS]:
            raise ValueError(f'"{taken[0]}" is set by evalfarm; remove it')
        return headers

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


class RoleSettings(_Section):
    provider: str
    model: Annotated[str, StringConstraints(max_length=256)] = ""
    served_as: list[ModelName] = []
    """Names in the provider's replies that count as this one model."""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    options: dict[str, Any] = {}
    timeout: Positive = 300
    input_price_per_million: Price | None = None
    output_price_per_million: Price | None = None
    cached_input_price_per_million: Price | None = None
    cache_write_price_per_million: Price | None = None

    @property
    def model_name(self) -> str:
        return self.model or "application"

    @field_validator("options")
    @classmethod
    def _leaves_the_request_whole(cls, options: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(_SET_BY_THE_FARM & options.keys()):
            raise ValueError(f'"{taken[0]}" is set by evalfarm; remove it from the options')
        return options

    def prices(self, known: Prices | None, *, cache_marks: bool) -> Prices | None:
        """This section's prices, with any that it leaves out taken from `known`."""
        reading, writing = self.input_price_per_million, self.output_price_per_million
        cached, stored = self.cached_input_price_per_million, self.cache_write_price_per_million
        listed = bool(known and known.listed and None in (reading, writing))
        if known:
            reading = known.input if reading is None else reading
            writing = known.output if writing is None else writing
            # A discount, or another currency, applies to cached input as it does to the rest.
            scale = reading / known.input if known.input else 1
            cached = (
                known.cached_input * scale if cached is None and known.cached_input is not None else cached
            )
            stored = known.cache_write * scale if stored is None and known.cache_write is not None else stored
        if reading is None or writing is None:
            return None
        if stored is None and cache_marks:
            stored = reading * _CACHE_WRITE_FACTOR
        return Prices(input=reading, output=writing, cached_input=cached, cache_write=stored, listed=listed)


class JudgeSettings(RoleSettings):
    guidance_file: Annotated[str, StringConstraints(min_length=1)] | None = None
    """The team's own grading instructions. The path is relative to the settings file."""


class RunSettings(_Section):
    subject: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)] | None = (
        None
    )
    """What every role is told that the actor is. Unset: a tutor."""
    repeats: Annotated[int, Field(ge=1, le=MAX_REPEATS)] = 1
    max_attempts: Annotated[int, Field(ge=1, le=100)] = 5
    retry_seconds: Annotated[float, Field(gt=0, le=86_400)] = 150
    """The time over which a failing job's attempts are spread."""
    outage_seconds: Positive = 60
    """How long a pool may be down, or the fleet without workers, before a run pauses."""
    search_cases: Annotated[int, Field(ge=8, le=1_000)] = 32
    """How many training cases each race and each check of a search runs."""
    stall_seconds: Positive = 900
    """How long a run may go without progress for any other reason."""
    reuse_hours: Annotated[float, Field(gt=0, le=100_000)] = 24
    """How old a result may be for `--reuse` to take it."""


class GateSettings(_Section):
    policy: Policy = "strict"
    margin: Annotated[float, Field(gt=0, le=0.5)] = DEFAULT_MARGIN
    promote_no_worse: Literal["never", "holdout", "validation"] = "never"
    """Whether the goal no-worse may promote: not at all, on both splits, or on validation alone."""
    holdout_families: Annotated[int, Field(ge=6)] | None = None
    """How many families of the holdout a promotion draws. No policy passes fewer than 6. Unset: all."""
    max_cost_ratio: Positive | None = None
    max_latency_ratio: Positive | None = None
    cooldown_minutes: Annotated[float, Field(ge=0)] = 30


class NotifySettings(_Section):
    """Webhooks. Each field names a variable, since an address can be a secret too."""

    url_env: str
    secret_env: str

    @field_validator("url_env", "secret_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if not name.isascii() or not name.isidentifier() or name.startswith("whsec_"):
            raise ValueError('must be the name of a variable, as in "WEBHOOK_URL", and not its value')
        return name


class Settings(_Section):
    farm: FarmSettings = FarmSettings()
    providers: dict[str, ProviderSettings] = {}
    actor: RoleSettings | None = None
    judge: JudgeSettings | None = None
    learner: RoleSettings | None = None
    maintainer: RoleSettings | None = None
    proposer: RoleSettings | None = None
    models: dict[Annotated[str, StringConstraints(pattern=r"^[\w.-]+$", max_length=100)], RoleSettings] = {}
    """The models that a revision may name, in place of [actor]."""
    run: RunSettings = RunSettings()
    gate: GateSettings = GateSettings()
    _folder: Path = PrivateAttr(default=Path())
    notify: NotifySettings | None = None

    @model_validator(mode="after")
    def _models_can_be_served(self) -> Self:
        for title, role, section in self.sections():
            provider = self.providers.get(section.provider)
            if provider is None:
                hint = did_you_mean(section.provider, self.providers) or " Add that section."
                raise ValueError(f"[{title}] names a provider with no [providers.{section.provider}].{hint}")
            if provider.traits.application and role != "actor":
                raise ValueError(
                    f'[{title}] cannot use api = "{provider.api}": only the actor may be an application'
                )
            if not provider.traits.application and not section.model:
                raise ValueError(f'[{title}] needs a model, as in model = "the-name-at-your-provider"')
        return self

    @property
    def folder(self) -> Path:
        """Where the settings file lies. Modules and files that it names are found from there."""
        return self._folder

    def in_folder(self, folder: Path) -> Self:
        located = self.model_copy()
        located._folder = folder
        return located

    def sections(self) -> Iterator[tuple[str, Role, RoleSettings]]:
        """Each section that describes a model, with its title and the role that it plays."""
        for role in ROLES:
            if section := self.section(role):
                yield role, role, section
        for name, section in self.models.items():
            yield f"models.{name}", "actor", section

    def sections_of(self, model: Model, role: Role) -> Iterator[RoleSettings]:
        """The sections that describe a run's frozen model today. The role's own comes first."""
        for each in (self.section(role), *self.models.values(), *map(self.section, ROLES)):
            if each and each.provider == model.provider and each.model_name == model.name:
                yield each

    def section_of(self, model: Model, role: Role) -> RoleSettings | None:
        return next(self.sections_of(model, role), None)

    def marks_cache(self, model: Model) -> bool:
        provider = self.providers.get(model.provider)
        return model.takes_cache_marks or bool(provider and provider.prompt_cache)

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
        return self.freeze(section, role)

    def named_model(self, name: str) -> Model:
        """The actor that [models.NAME] describes. Raises `BadInput` if there is no such section."""
        if name not in self.models:
            known = f" The farm has: {', '.join(self.models)}." if self.models else ""
            raise BadInput(
                f"The farm's settings have no [models.{name[:100]}].{known}"
                f"{did_you_mean(name, self.models) or ' Add that section, with the keys of [actor].'}"
            )
        return self.freeze(self.models[name], "actor", title=f"models.{name}")

    def freeze(self, section: RoleSettings, role: Role, title: str = "") -> Model:
        """The model that a section describes. Its provider must be one of these settings'."""
        if section.model == PLACEHOLDER_MODEL:
            raise BadInput(
                f'[{title or role}] in evalfarm.toml still says model = "{PLACEHOLDER_MODEL}". '
                "Name a model that your provider serves.",
                code="bad_settings",
            )
        provider = self.providers[section.provider]
        traits = provider.traits
        file = section.guidance_file if isinstance(section, JudgeSettings) else None
        guidance = read_guidance(self.folder, file) if file else ""
        model = Model(
            provider=section.provider,
            api=provider.api,
            base_url=provider.address,
            name=section.model_name,
            max_tokens=section.max_tokens or traits.default_max_tokens,
            default_cap=section.max_tokens is None and traits.default_max_tokens is not None,
            temperature=section.temperature,
            options=section.options,
            prompt=prompt_for(role, self.run.subject, guidance),
            subject=None if role == "actor" else self.run.subject,
            served_as=tuple(section.served_as),
            version=provider.version,
            form=provider.model_dump(include=_FORM_OF_A_REQUEST, exclude_defaults=True),
            traits=None if traits == BUILT_IN.get(provider.api) else traits,
        )
        is_listed = not traits.application and has_standard_prices(section.options)
        listed = list_prices(provider.base_url, model.name) if is_listed else None
        prices = section.prices(listed, cache_marks=self.marks_cache(model))
        return model.model_copy(update={"prices": prices})

    def pool_of(self, model: Model) -> str:
        """The name of the set of limits that calls to this model count against."""
        provider = self.providers.get(model.provider)
        return provider.pool if provider and provider.pool else f"{model.provider}/{model.name}"
