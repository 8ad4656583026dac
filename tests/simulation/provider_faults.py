"""Scenarios in which a fault sticks to one case, to an account or to an address, or a served name changes."""

from evalfarm_core.model.jobs import PROBE
from tests.simulation.models import pack
from tests.simulation.observer import UNDER_WAY
from tests.support.virtual_provider import (
    FILTERED,
    NO_CONNECTION,
    OVERLOADED,
    SERVER_ERROR,
    Answer,
    throttled,
)

WORDS = "Ledger 7 is frozen."
REFUSED = Answer("fault", "request_refused", words=WORDS)
NEIGHBOUR_SECONDS = 8
"""In calm weather a bench of three cases needs about three."""

_OF_A_CASE = (
    SERVER_ERROR,
    REFUSED,
    OVERLOADED,
    throttled(),
    throttled(2),
    Answer("fault", "timeout", "unknown", seconds=2),
    Answer("blocked", "bad_credentials"),
    Answer("blocked", "unknown_model"),
)
_OF_AN_ACCOUNT = {
    REFUSED: "provider_unavailable",
    FILTERED._replace(words=WORDS): "provider_unavailable",
    Answer("blocked", "account_blocked", words=WORDS): "provider_unavailable",
    Answer("blocked", "bad_credentials", words=WORDS): "bad_credentials",
    Answer("blocked", "quota_exhausted", words=WORDS): "quota_exhausted",
}
_OLD_ADDRESS = "http://127.0.0.1:2/v1"


def sticky_case(users):
    """Both arms of one case always fail. Only they go missing, and a repair then finishes the run."""
    world, random = users.world, users.random
    answer, role, stage = random.choice(_OF_A_CASE), random.choice(["actor", "judge"]), random.choice([0, 1])
    usual, broken, failed = world.provider.rule, set(), []

    def rule(ask):
        where = ask.run, len(users.state(ask.run)["stages"]) - 1, ask.episode
        if ask.role == role and where in broken:
            failed.append(ask)
            return answer
        return usual(ask)

    def mend(run):
        broken.update((run, stage, episode) for episode in (2, 3))
        world.observer.at_fault |= broken
        _wait(users, run, lambda: failed)
        _start_neighbour(users)
        _wait(users, run)
        if users.state(run)["status"] == "invalid":
            world.note(f"case at fault: {answer.code}")
        broken.clear()
        users.resume(run)
        users.follow(run)

    world.provider.rule = rule
    world.configure(retry_seconds=8)
    users.start("promote", then=mend)


def refused_account(users):
    """From some call on every call is refused, until the run has paused for it."""
    world, random = users.world, users.random
    (answer, code), first = random.choice(list(_OF_AN_ACCOUNT.items())), random.randint(0, 40)
    usual, refusing, unprobed = world.provider.rule, [True], set()

    def rule(ask):
        # Silence that ends before a probe has met it cannot be told from a filter on those cases.
        if not ((refusing and len(world.provider.log) >= first) or ask.model in unprobed):
            return usual(ask)
        if answer.outcome == "done":
            (unprobed.discard if ask.episode == PROBE else unprobed.add)(ask.model)
        return answer

    def mend(run):
        _wait(users, run, lambda: any(each["code"] == code for each in world.observer.pauses[run]))
        refusing.clear()
        for pause in world.observer.pauses[run]:
            if world.is_calm:
                world.observer.expect(WORDS in pause["message"], "pauses are true", pause)
                world.note("account refused, in the provider's words")

    world.provider.rule = rule
    world.configure(outage_seconds=5)
    world.observer.causes.add(code)
    users.start("promote", then=mend, **random.choice([{}, {"max_calls": 60}]))


def dead_address(users):
    """The address is corrected while a run still calls the old one, which later comes back."""
    world = users.world
    usual, dead = world.provider.rule, [True]

    def correct(run):
        users.sleep(2)
        world.configure(base_url=None)
        _start_neighbour(users)
        _wait(users, run, lambda: world.observer.pauses[run])
        world.threads.sleep(NEIGHBOUR_SECONDS)
        dead.clear()

    world.provider.rule = lambda ask: NO_CONNECTION if dead and ask.address == _OLD_ADDRESS else usual(ask)
    world.configure(base_url=_OLD_ADDRESS, outage_seconds=5)
    world.observer.causes.add("provider_unavailable")
    users.start("compare", then=correct)


def changing_names(users):
    """Another model serves one role, from a call or from the holdout on, until the run has paused for it."""
    world, random = users.world, users.random
    role, first = random.choice(["actor", "judge"]), random.choice([random.randint(1, 20), None])
    changed = set()

    def served_name(ask):
        if ask.episode == PROBE or random.random() < 0.1:
            return ""
        number = len(users.state(ask.run)["stages"]) - 1
        is_due = number == 1 if first is None else len(world.provider.log) >= first
        # The name that an arm meets first is its model, so a change must come after that.
        is_known = len(world.observer.served[ask.run, role]) == (2 if role == "actor" else 1)
        return "other" if ask.run in changed and ask.role == role and is_due and is_known else ask.model

    def mend(run):
        changed.add(run)
        _wait(users, run, lambda: any(each["code"] == "model_changed" for each in world.observer.pauses[run]))
        changed.clear()

    world.provider.served_name = served_name
    world.observer.causes.add("model_changed")
    users.start("promote", then=mend)


def _wait(users, run, condition=lambda: False):
    while users.state(run)["status"] in UNDER_WAY and not condition():
        users.sleep(0.5)


def _start_neighbour(users):
    world, started = users.world, users.world.timeline.now

    def watch(run):
        _wait(users, run)
        if world.is_calm:
            seconds = world.timeline.now - started
            is_served = seconds < NEIGHBOUR_SECONDS and not world.observer.pauses[run]
            world.observer.expect(is_served, "no neighbour starves", f"{run} took {seconds:.1f} s")
            world.note("neighbour served")

    users.start("teaching-bench", pack(), then=watch, after=0)


PROVIDER_FAULTS = {
    sticky_case: {"case at fault: rate_limited", "case at fault: bad_credentials", "neighbour served"},
    refused_account: {"account refused, in the provider's words", "pointer: promotion"},
    dead_address: {"paused: provider_unavailable", "neighbour served", "accepted"},
    changing_names: {"paused: model_changed", "pointer: promotion"},
}
