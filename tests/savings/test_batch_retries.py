"""Failed requests of a batch go again by the rules of live calls, with the default settings."""

from random import Random

import pytest

from tests.savings.batch_world import batch_world, come_to_rest
from tests.simulation.models import pack
from tests.simulation.scenarios import Users
from tests.support.virtual_provider import SERVER_ERROR


def promotion(fails):
    """`fails(request, now)` says whether a request in a batch gets a 500."""
    with batch_world(0, "openai", gate=1, scheduler=1, worker=1) as world:
        world.configure(max_attempts=5, retry_seconds=150)
        world.vendor.trouble = lambda what, role=None: (
            SERVER_ERROR if role and fails(what, world.timeline.now) else None
        )
        Users(world).start("promote", pack(), batch=True)
        return come_to_rest(world, seconds=2000)


def test_a_request_that_fails_for_a_minute_is_not_given_up():
    first = {}
    assert promotion(lambda request, now: first.setdefault(0, request) == request and now < 60).activated


@pytest.mark.parametrize("seed", range(2))
def test_a_partial_outage_loses_no_split(seed):
    random = Random(seed)
    assert promotion(lambda request, now: random.random() < 0.5).activated
