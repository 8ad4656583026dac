from collections import Counter

from evalfarm_core.settings.schema import ProviderSettings
from tests.support.virtual_farm import VirtualFarm, make_settings


def test_an_arm_on_an_unlimited_model_keeps_pace_with_one_on_a_slow_pool():
    settings = make_settings()
    scarce = ProviderSettings(base_url="http://127.0.0.1:2/v1", requests_per_minute=60)
    farm = VirtualFarm(settings.model_copy(update={"providers": {**settings.providers, "scarce": scarce}}))
    quick = settings.model("actor")
    slow = quick.model_copy(update={"provider": "scarce", "base_url": scarce.base_url, "name": "slow"})
    calls, leads = Counter(), []

    def note(ask):
        calls[ask.model] += ask.episode >= 0
        leads.append(calls["actor"] - calls["slow"])

    farm.provider.rule = note
    farm.finish(farm.submit(60, actors=[quick, slow]))

    assert (calls["actor"], calls["slow"]) == (60, 60)
    assert max(leads) <= 10
