import pytest

from evalfarm_core.protocol.run_control import Spend
from evalfarm_core.settings.schema import Settings
from tests.support.virtual_farm import VirtualFarm, make_settings
from tests.support.virtual_provider import Answer, throttled

# A reply of 100 tokens costs a cent, and one of 200 is the worst case.
PRICED = {"max_tokens": 200, "input_price_per_million": 0, "output_price_per_million": 100}


def test_a_cost_cap_pauses_at_or_under_it_and_a_higher_one_finishes():
    farm = VirtualFarm(make_settings(role=PRICED))
    run = farm.submit(600, max_cost=5)
    halt = farm.halted(run)
    assert halt.code == "max_cost"
    assert "--max-cost" in halt.message
    assert farm.provider.billed == 499
    run.resume(max_cost=12.01)
    farm.finish(run)
    assert sum(spend.cost for spend in run.manifest.spend.values()) == pytest.approx(12)


def test_a_cap_equal_to_the_need_finishes_even_when_calls_are_refused():
    farm = VirtualFarm()
    farm.provider.rule = lambda ask: throttled() if farm.random.random() < 0.05 else None
    run = farm.submit(40, max_calls=80)
    farm.finish(run)
    assert run.calls == 80


@pytest.mark.parametrize(("cap", "left"), [(79, 69), (11, 1), (10, 0)])
def test_earlier_orders_count_against_a_cap_on_calls(cap, left):
    farm = VirtualFarm()
    run = farm.submit(40, earlier={"actor": Spend(calls=7, unsure_calls=3)}, max_calls=cap)
    assert farm.halted(run).code == "max_calls"
    assert farm.provider.billed == run.calls == left


def test_calls_that_may_have_been_billed_count_against_the_cap():
    farm = VirtualFarm()
    farm.provider.rule = lambda ask: Answer("fault", "timeout", "unknown") if ask.episode == 0 else None
    run = farm.submit(40, max_calls=30)
    halt = farm.halted(run)
    assert len(farm.provider.log) == run.calls + run.unsure_calls == 30
    assert f"counting {run.unsure_calls} that were lost" in halt.message


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("caps", [{"max_calls": 150}, {"max_cost": 1.5}], ids=["calls", "cost"])
def test_a_cap_holds_when_the_whole_farm_is_killed_again_and_again(seed, caps):
    farm = VirtualFarm(make_settings({"requests_per_minute": 600}, PRICED), seed=seed)
    run = farm.submit(200, **caps)
    scheduler, worker = farm.schedulers[0], farm.workers[0]
    for _ in range(3):
        billed = farm.provider.billed
        farm.run_until(lambda billed=billed: farm.provider.billed > billed + 15 or run.halt)
        scheduler.kill()
        worker.kill()
        scheduler, worker = farm.add_scheduler(), farm.add_worker()
    farm.halted(run)
    assert 30 < run.calls < farm.provider.billed <= min(150, run.calls + run.unsure_calls)


def test_a_clean_pause_wastes_none_of_the_cap():
    farm = VirtualFarm(make_settings({"requests_per_minute": 600}))
    run = farm.submit(60, max_calls=120)
    farm.advance(4)
    run.pause()
    farm.advance(5)
    run.resume(max_calls=120)
    farm.finish(run)
    assert (run.calls, run.unsure_calls) == (120, 0)


def test_a_cost_cap_keeps_the_frozen_prices_when_they_go_from_the_settings():
    farm = VirtualFarm(make_settings({"requests_per_minute": 600}, PRICED))
    whole = farm.submit(200)
    farm.finish(whole)
    cap = sum(spend.cost for spend in whole.progress.spend.values()) / 2
    run = farm.submit(200, max_cost=cap)
    farm.advance(4)
    farm.settings = make_settings(role={"max_tokens": 200})
    assert farm.halted(run, seconds=60).code == "max_cost"
    assert 0.9 * cap < sum(spend.cost for spend in run.progress.spend.values()) <= cap


def test_an_unknown_price_is_unknown_before_any_call():
    farm = VirtualFarm(workers=0)
    run = farm.submit(5)
    farm.advance(1)
    assert run.progress.spend == {"actor": Spend(cost=None), "judge": Spend(cost=None)}


def test_each_arm_is_priced_by_its_own_model():
    prices = {"provider": "main", "max_tokens": 200, "input_price_per_million": 0}
    cheap = {**prices, "model": "cheap", "output_price_per_million": 10}
    settings = make_settings(role=PRICED)
    settings = Settings.model_validate(
        {**settings.model_dump(exclude_unset=True), "models": {"cheap": cheap}}
    )
    farm, actor = VirtualFarm(settings), settings.model("actor")
    run = farm.submit(10, actors=[actor, actor.model_copy(update={"name": "cheap"})])
    farm.finish(run)
    assert run.manifest.spend["actor"].cost == pytest.approx(10 * 0.01 + 10 * 0.001)
