"""Where a model's prices come from, and what cached tokens cost."""

import subprocess
import sys

import pytest
from genai_prices import Usage as ListedUsage
from genai_prices import calc_price

from evalfarm_core.model.usage import Prices, Usage
from evalfarm_core.settings.pricing import prices_of
from evalfarm_core.settings.schema import Settings

ANTHROPIC = {"api": "anthropic", "base_url": "https://api.anthropic.com"}
OPENAI = {"base_url": "https://api.openai.com/v1"}
SONNET = "claude-sonnet-4-5"
CHEAP = {"provider": "main", "model": "dear", "input_price_per_million": 1, "output_price_per_million": 1}


def settings_of(provider, model, **prices):
    actor = {"provider": "main", "model": model} | {
        f"{name}_price_per_million": n for name, n in prices.items()
    }
    return Settings.model_validate({"providers": {"main": provider}, "actor": actor})


def frozen(provider, model, **prices):
    return settings_of(provider, model, **prices).model("actor").prices


@pytest.mark.parametrize(("provider", "model"), [(ANTHROPIC, SONNET), (OPENAI, "gpt-5.6")])
def test_list_prices_give_the_cost_that_their_own_library_computes(provider, model):
    prices = frozen(provider, model)
    used = ListedUsage(input_tokens=9000, output_tokens=70, cache_read_tokens=5000, cache_write_tokens=3000)
    expected = calc_price(used, model, provider_api_url=provider["base_url"]).total_price
    assert (prices.listed, prices.cost(Usage(1, 9000, 70, 5000, 3000))) == (
        True,
        pytest.approx(float(expected)),
    )


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        (OPENAI, "no-such-model"),
        ({"base_url": "https://gateway.example/v1"}, "gpt-5.6"),
        ({"base_url": "https://api.openai.company.example/v1"}, "gpt-4o"),
        ({"base_url": "https://acme.azure-api.net/openai/v1"}, "gpt-4o"),
    ],
)
def test_an_unknown_model_or_vendor_stays_unpriced(provider, model):
    assert frozen(provider, model) is None


@pytest.mark.parametrize(
    ("address", "model"),
    [
        ("https://acme.openai.azure.com/openai/v1", "gpt-4o"),
        ("https://api.moonshot.ai/v1", "moonshot-v1-8k"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "gemini-2.5-flash"),
    ],
)
def test_each_form_of_a_vendor_s_address_is_priced(address, model):
    assert frozen({"base_url": address}, model).listed


def test_the_settings_win_and_the_vendors_cache_ratios_follow_them():
    prices = frozen(ANTHROPIC, SONNET, input=100, output=7)
    assert (prices.input, prices.output, prices.listed) == (100, 7, False)
    assert (prices.cached_input, prices.cache_write) == pytest.approx((10, 125))
    assert frozen(ANTHROPIC, SONNET, input=100, cached_input=0).cached_input == 0


def test_without_cache_prices_a_read_saves_nothing_and_a_marked_write_costs_extra():
    assert frozen(ANTHROPIC, "unlisted", input=8, output=0) == Prices(input=8, output=0, cache_write=10)
    assert frozen(OPENAI, "unlisted", input=8, output=0) == Prices(input=8, output=0)


def test_a_cap_reserves_cacheable_input_at_the_write_price():
    prices = Prices(input=8, output=0, cached_input=1, cache_write=10)
    assert (prices.worst_cost(10**6, 1), prices.worst_cost(1000, 1)) == (10, 0.008)


def test_a_run_keeps_its_prices_until_the_settings_give_others_for_the_same_model():
    model = settings_of(OPENAI, "dear", input=9, output=9).model("actor")
    assert prices_of(model, "actor", settings_of(OPENAI, "cheap", input=1, output=1)).input == 9
    assert prices_of(model, "actor", settings_of(OPENAI, "dear", input=2, output=2)).input == 2


@pytest.mark.parametrize(
    "change",
    [
        {"providers": {"main": {"base_url": "https://cheap.example/v1"}}, "actor": CHEAP},
        {"actor": CHEAP | {"options": {"service_tier": "flex"}}},
        {"actor": CHEAP | {"model": "other"}, "judge": CHEAP},
    ],
    ids=["address", "options", "another role"],
)
def test_prices_that_are_meant_for_other_calls_leave_a_run_alone(change):
    model = settings_of(OPENAI, "dear", input=9, output=9).model("actor")
    assert (
        prices_of(model, "actor", Settings.model_validate({"providers": {"main": OPENAI}} | change)).input
        == 9
    )


def test_two_sections_for_one_model_keep_their_own_prices():
    fast = CHEAP | {"options": {"service_tier": "priority"}, "input_price_per_million": 5}
    settings = Settings.model_validate(
        {"providers": {"main": OPENAI}, "actor": CHEAP, "models": {"fast": fast}}
    )
    assert prices_of(settings.named_model("fast"), "actor", settings).input == 5


def test_a_dearer_tier_of_service_gets_no_list_price():
    actor = {"provider": "main", "model": "gpt-5.6", "options": {"service_tier": "priority"}}
    assert (
        Settings.model_validate({"providers": {"main": OPENAI}, "actor": actor}).model("actor").prices is None
    )


def test_a_local_server_never_loads_the_table():
    script = (
        "import sys; from evalfarm_core.settings.schema import Settings\n"
        "for url in ('http://localhost:1', 'https://10.0.0.1'):\n"
        "    values = {'providers': {'a': {'base_url': url}}, 'actor': {'provider': 'a', 'model': 'o3'}}\n"
        "    assert Settings.model_validate(values).model('actor').prices is None\n"
        "assert 'genai_prices' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
