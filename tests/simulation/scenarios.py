"""What users do, each as a thread that talks to whichever gate answers."""

from functools import partial
from itertools import count

from evalfarm_core.api.requests import RunRequest
from evalfarm_core.errors import Refused
from evalfarm_core.protocol.run_control import Caps
from evalfarm_gate.maintenance.verification import verify
from evalfarm_gate.project import pointer
from evalfarm_gate.project.packs import store_pack
from evalfarm_gate.runs import control, sealing
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.submitting import submission
from tests.simulation.models import instructions, pack
from tests.simulation.observer import UNDER_WAY
from tests.simulation.provider_faults import PROVIDER_FAULTS
from tests.support.virtual_provider import Answer

UNREADABLE = Answer("unusable", "unreadable_reply", "yes", 0.1)


class Users:
    def __init__(self, world, *, uploading=False):
        """Unless they are `uploading`, their packs are in the store from the start."""
        self.world, self.random = world, world.random
        self.keys = {}
        """The run that each key was answered with."""
        self._numbers, self._uploading = count(), uploading
        self._improvers = set()

    def start(self, kind, cases=None, level=3, *, then=None, after=None, **fields):
        """Submit a run, see it to its end, and meanwhile do `then(run)`."""
        cases, number = cases or pack(), next(self._numbers)
        if kind in ("compare", "promote"):
            fields.setdefault("instructions", instructions(level, f" Wording {number}."))
        request = RunRequest(kind=kind, pack=cases.digest, **{"key": f"key-{number}", **fields})
        if not self._uploading:
            store_pack(self.world.project.store, cases)
        if kind == "auto-improve":
            self._improvers.add(request.key)

        def use():
            if run := self._submit(request, cases):
                if then:
                    self.world.client(partial(then, run))
                self.follow(run)

        self.world.client(use, self.random.uniform(0, 1) if after is None else after)

    def state(self, run):
        return self.world.observer.mirror.runs[run]

    def sleep(self, most):
        self.world.threads.sleep(self.random.uniform(0, most))

    def wait_for(self, run):
        while self.state(run)["status"] in UNDER_WAY:
            self.sleep(0.5)

    def follow(self, run):
        """Resume the run whenever it pauses, with a higher cap if that is why."""
        while (state := self.state(run))["status"] in UNDER_WAY:
            self.sleep(1)
            if state["status"] == "paused":
                code, caps = state["error"]["code"], state.get("caps", {})
                latest = self.state(run).get("caps", {})
                self.resume(run, **({code: 2 * latest[code]} if code in caps else {}))

    def resume(self, run, **caps):
        self.world.request(lambda project: control.resume(project, run, Caps(**caps)))

    def verify(self):
        """A farm that moves while it is being read must not look damaged."""
        damaged = self.world.request(verify).damaged
        self.world.note("verified while running")
        self.world.observer.expect(not damaged, "verify is clean", damaged)

    def _submit(self, request, cases):
        def call(project):
            return submission.submit(project, request, store_pack(project.store, cases), "user").id

        try:
            run = self.world.request(call)
        except Refused as refusal:
            self.world.note(f"not admitted: {refusal.code}")
            deserved = refusal.code != "cooldown_active" or self._improvers != {request.key}
            self.world.observer.expect(deserved, "one key, one run", f"{request.key} was kept out by itself")
            return None
        same = self.keys.setdefault(request.key, run) == run
        self.world.observer.expect(same, "one key, one run", f"{request.key} started two")
        return run


def promotion(users):
    users.start("promote", pack(turns=2), level=users.random.choice([1, 3, 3, 3]))


def race_on_different_holdouts(users):
    for holdout in range(2):
        users.start("promote", pack(holdout))


def race_on_validation_alone(users):
    """With no holdout to queue for, both reach the pointer. They gain enough to pass under either goal."""
    users.world.configure(gate={"promote_no_worse": "validation"})
    for _ in range(2):
        users.start("promote", goal="no-worse")


def portions(users):
    """Two candidates race for each portion of a holdout that has two."""
    users.world.configure(gate={"holdout_families": 6})
    cases = pack(portions=2)

    def follow_up(run):
        users.wait_for(run)
        if users.state(run).get("activated"):
            for _ in range(2):
                users.start("promote", cases, level=5)

    for _ in range(2):
        users.start("promote", cases, then=follow_up)


def model_swap(users):
    """A model is promoted, and then a text that inherits it, while the settings offer another."""
    users.world.configure(offered="an actor of level 2")

    def follow_up(run):
        users.world.configure(offered="an actor of level 0")
        users.wait_for(run)
        if users.state(run).get("activated"):
            users.start("promote", pack(1))

    users.start("promote", instructions=None, model="offered", then=follow_up)


def rejudge(users):
    def follow_up(run):
        users.wait_for(run)
        users.start("rejudge", pack(turns=2), from_run=run)

    users.start("promote", pack(turns=2), then=follow_up)


def race_on_one_holdout(users):
    for _ in range(2):
        users.start("promote")


def race_on_overlapping_holdouts(users):
    users.start("promote", pack(0))
    users.start("promote", pack(1, borrows=0))


def comparison_beside_a_bench(users):
    users.start("compare", level=users.random.choice([1, 3]))
    users.start("teaching-bench")


def confirmation(users):
    users.world.configure(policy="large-pack")
    users.start("compare", pack(families=8, loss=users.random.choice(["fluke", "real"])))


def sequential(users):
    """Better, worse, or better with a broken family. Sometimes the second look needs a repair."""
    world, (level, loss) = users.world, users.random.choice([(3, None), (3, "real"), (0, None), (0, None)])
    usual, broken = world.provider.rule, [True] * (users.random.random() < 0.5)

    def answer(ask):
        hit = (ask.role, ask.episode) == ("judge", 3) and len(users.state(ask.run)["stages"]) == 2
        return usual(ask) or (UNREADABLE if broken and hit else None)

    def mend(run):
        world.configure(policy="strict")
        users.wait_for(run)
        broken.clear()
        users.resume(run)
        users.follow(run)

    world.provider.rule = answer
    world.configure(policy="sequential", max_attempts=2)
    world.observer.excuses |= {UNREADABLE.code, "server_error", "timeout", "truncated"}
    users.start("compare", pack(families=34, loss=loss), level, then=mend)


def improvement(users):
    users.start("auto-improve")


def repair(users):
    """The judge cannot read one episode of a stage, until the run has ended for it."""
    world, stages = users.world, users.random.choice([1, 2])
    usual, broken = world.provider.rule, [True]

    def answer(ask):
        hit = (ask.role, ask.episode) == ("judge", 3) and len(users.state(ask.run)["stages"]) == stages
        return usual(ask) or (UNREADABLE if broken and hit else None)

    def mend(run):
        users.wait_for(run)
        broken.clear()
        if users.random.random() < 0.3 and users.state(run)["stages"][-1]["name"] == "holdout":
            world.request(lambda project: sealing.unseal(load_run(project, run), "admin"))
        users.resume(run)
        users.follow(run)

    world.provider.rule = answer
    world.configure(max_attempts=2)
    world.observer.excuses |= {UNREADABLE.code, "server_error", "timeout", "truncated"}
    users.start("promote", then=mend)


def resubmission(users):
    kind = users.random.choice(["promote", "promote", "auto-improve"])
    fields = {"instructions": instructions(3)} if kind == "promote" else {}
    for after in (0.5, 0.5, users.random.uniform(0, 12)):
        users.start(kind, key="build-17", after=after, **fields)


def caps(users):
    share = users.random.uniform(0.3, 1.05)
    users.start(
        "promote", **users.random.choice([{"max_calls": int(48 * share)}, {"max_cost": 0.55 * share}])
    )


def interruptions(users):
    def meddle(run):
        for act in (control.pause, users.random.choice([control.pause, control.cancel])):
            users.sleep(5)
            users.world.request(lambda project, act=act: act(project, run, "user"))
        users.follow(run)

    users.start("promote", then=meddle)


def rollback(users):
    """One promotion is undone while a second is judged against it."""
    world = users.world

    def roll_back(_):
        users.sleep(8)
        try:
            world.request(lambda project: pointer.roll_back(project, None, "admin", expected=1))
        except Refused:
            world.note("rollback refused")

    def follow_up(run):
        users.wait_for(run)
        if users.state(run).get("activated"):
            users.start("promote", pack(1), level=5, then=roll_back)

    users.start("promote", then=follow_up)


SCENARIOS = {
    promotion: {"pointer: promotion", "rejected"},
    race_on_different_holdouts: {"queued for the holdout", "refused: stale_incumbent"},
    race_on_validation_alone: {"accepted: stale_incumbent", "lost a race for pointer"},
    portions: {"queued for the holdout", "refused: holdout_consumed", "pointer: promotion"},
    model_swap: {"pointer: promotion"},
    rejudge: {"completed"},
    race_on_one_holdout: {"refused: holdout_consumed", "lost a race for ledger"},
    race_on_overlapping_holdouts: {"refused: holdout_consumed"},
    comparison_beside_a_bench: {"completed", "accepted", "rejected"},
    confirmation: {"stage: validation-confirmation", "accepted", "rejected"},
    sequential: {"repair: validation-confirmation", "accepted", "rejected"},
    improvement: {"stage: propose", "pointer: promotion"},
    repair: {"invalid", "repair: validation", "repair: holdout", "pointer: promotion"},
    resubmission: {"lost a race for keys", "pointer: promotion"},
    caps: {"paused: max_calls", "paused: max_cost", "pointer: promotion"},
    interruptions: {"paused: paused", "cancelled: cancelled", "pointer: promotion"},
    rollback: {"pointer: rollback"},
    **PROVIDER_FAULTS,
}
"""Each with what its seeds must between them be seen to reach."""
