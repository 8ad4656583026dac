"""A slip in the settings is refused before a run starts, and a secret in one is never repeated."""

import pytest

from evalfarm_core.settings.schema import ProviderSettings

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
    ],
    ids=["pasted key", "shell syntax", "overflowing price", "unreadable broker", "endless number"],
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
