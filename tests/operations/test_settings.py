"""A slip in the settings is refused before a run starts, and a secret in one is never repeated."""

import pytest

from evalfarm_core.errors import BadInput
from evalfarm_core.settings.schema import ProviderSettings, Settings

SECRET = "Zq81mKp0TxWv7LbN3cYh5RdJ2sGf9AeU"
PROVIDER = '[providers.other]\nbase_url = "http://127.0.0.1/v1"\n'
PRICED_ROLE = '[learner]\nprovider = "other"\nmodel = "m"\ninput_price_per_million = 1e308\n'


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (PROVIDER + f'api_key_env = "gsk_{SECRET}"', "api_key_env"),
        (PROVIDER + 'api_key_env = "$OPENAI_API_KEY"', "no $"),
        (PROVIDER + PRICED_ROLE, "input_price_per_million"),
        (f'[farm]\nbroker = "redis://:{SECRET}@127.0.0.1:port"', "broker"),
        ("[run]\nrepeats = " + "9" * 5000, "evalfarm.toml"),
        (PROVIDER + f'headers_env = {{ X-Team = "{SECRET}" }}', "headers_env"),
        ("[providers.other]", "needs base_url"),
        (PROVIDER + 'function = "app:reply"', "remove function"),
        ('[models.cheap]\nprovider = "nowhere"\nmodel = "m"', "[models.cheap]"),
    ],
    ids=lambda value: value[:20],
)
def test_a_slip_is_bad_settings(workspace, settings, named):
    workspace.write("evalfarm.toml", settings)
    error = workspace.json("teaching-bench", "--cases", workspace.pack(), exit=2)["error"]
    assert error["code"] == "bad_settings"
    assert named in error["message"]
    assert SECRET not in error["message"]


@pytest.mark.parametrize(
    "name", ["azure_openai_production_westeurope_2_api_key", "PRODUCTIONWESTEUROPEOPENAIAPIKEY2"]
)
def test_a_long_name_is_not_taken_for_a_key(name):
    assert ProviderSettings(base_url="http://127.0.0.1", api_key_env=name).api_key_env == name


def settings_with(provider, **model):
    sections = {
        "actor": {"provider": "main", "model": "big"},
        "models": {"cheap": {"provider": "main", **model}},
    }
    return Settings.model_validate({"providers": {"main": {"base_url": "http://h", **provider}}, **sections})


def test_a_named_model_is_frozen_like_the_actor_and_found_again():
    settings = settings_with({"version": "7"}, model="small", served_as=["small", "small-03"], timeout=9)
    model = settings.named_model("cheap")
    assert (model.name, model.version, settings.section_of(model, "actor").timeout) == ("small", "7", 9)
    assert [model.canonical(name) for name in ("small-03", "other")] == ["small", "other"]
    with pytest.raises(BadInput, match='Did you mean "cheap"'):
        settings.named_model("cheep")


@pytest.mark.parametrize(
    ("provider", "counted"),
    [
        ({}, 1000),
        ({"api": "anthropic"}, 200),
        ({"base_url": "https://x.openai.azure.com"}, 1500),
        ({"api_key_header": "api-key"}, 1500),
    ],
)
def test_each_vendor_counts_a_call_against_its_token_limit_in_its_own_way(provider, counted):
    model = settings_with(provider, model="small").named_model("cheap")
    assert model.limit_tokens(1000, 500, cached_tokens=800) == counted
