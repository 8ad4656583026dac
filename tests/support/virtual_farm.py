"""The real scheduler among virtual parts. `VirtualRun` plays the gate's side of the store."""

from collections import Counter
from random import Random

from evalfarm_core.model.cases import Case
from evalfarm_core.model.orders import Arm, CaseChunk, Order, Part
from evalfarm_core.model.revisions import Revision
from evalfarm_core.protocol.run_control import Assignment, Caps, Manifest, ManifestPage, Progress, RunControl
from evalfarm_core.settings.schema import Settings
from evalfarm_scheduler.scheduler import Scheduler
from evalfarm_storage.memory import MemoryBackend
from evalfarm_storage.open_runs import OpenRun, OpenRunEntry, progress_ref, run_ref
from evalfarm_storage.segments import Segments
from evalfarm_storage.store import FARM, Store
from tests.support.virtual_fleet import PlainEpisodes, VirtualBroker, VirtualWorker
from tests.support.virtual_provider import VirtualProvider
from tests.support.virtual_time import FaultyBackend, Timeline, VirtualExecutor

TICK_SECONDS = 0.02
CASES_A_PART = 100


def make_settings(provider=None, role=None, run=None, base_url="http://127.0.0.1:1/v1"):
    """`provider`, `role` and `run` add to those sections."""
    roles = {name: {"provider": "main", "model": name, **(role or {})} for name in ("actor", "judge")}
    providers = {"main": {"base_url": base_url, **(provider or {})}}
    return Settings.model_validate({"providers": providers, **roles, "run": run or {}})


class SchedulerProcess:
    def __init__(self, farm, **options):
        self.backend = FaultyBackend(farm.backend)
        self.frozen = False
        self._executor = VirtualExecutor(farm.timeline, lambda: farm.store_delay())
        self.scheduler = Scheduler(
            backend=self.backend,
            broker=farm.broker.link(),
            settings=lambda: farm.settings,
            executor=self._executor,
            clock=farm.timeline.clock,
            wall_clock=farm.timeline.wall_clock,
            random=Random(farm.random.getrandbits(64)),
            **options,
        )
        farm.timeline.every(TICK_SECONDS, self._tick, until=lambda: not self.alive)

    @property
    def alive(self):
        return not (self._executor.dead or self.scheduler.stopped)

    def kill(self):
        self._executor.dead = True

    def _tick(self):
        if not self.frozen:
            self.scheduler.tick()


class VirtualFarm:
    """Other keywords describe the provider. The same seed gives the same history."""

    def __init__(self, settings=None, *, seed=0, workers=1, schedulers=1, episodes=None, **provider):
        self.timeline, self.random = Timeline(), Random(seed)
        self.settings = settings or make_settings()
        self.episodes = episodes or PlainEpisodes()
        self.store_delay = lambda: self.random.uniform(0.001, 0.01)
        self.memory = MemoryBackend()
        """The store itself, which the test can always reach."""
        self.backend = FaultyBackend(self.memory)
        """The store as all services see it."""
        self.provider = VirtualProvider(self.timeline, self.random, **provider)
        self.broker = VirtualBroker(self.timeline, self.random)
        self.workers = [self.add_worker() for _ in range(workers)]
        self.schedulers = [self.add_scheduler() for _ in range(schedulers)]
        self.advance, self.run_until = self.timeline.advance, self.timeline.run_until
        self._runs = 0

    def add_worker(self, **options):
        return VirtualWorker(self.broker, self.backend, self.provider, self.episodes, **options)

    def add_scheduler(self, **options):
        return SchedulerProcess(self, **options)

    def submit(self, cases, **options):
        self._runs += 1
        return VirtualRun(self.memory, self.settings, f"run-{self._runs}", cases, **options)

    def finish(self, *runs, seconds=600):
        """How long it took for the runs to be sealed."""

        def are_sealed():
            assert not any(run.halt for run in runs), [run.halt for run in runs]
            return all(run.progress.manifest for run in runs)

        return self.run_until(are_sealed, seconds, step=0.25)

    def halted(self, run, seconds=600):
        def has_paused():
            assert not run.progress.manifest, "the run finished"
            return run.halt

        self.run_until(has_paused, seconds, step=0.25)
        return run.halt


class VirtualRun:
    def __init__(
        self,
        backend,
        settings,
        name,
        cases,
        *,
        arms=1,
        actors=None,
        text="x" * 900,
        images=(),
        earlier=None,
        **caps,
    ):
        self.name, self.store = name, Store(backend, "default")
        case = Case(
            id="case",
            family="family",
            split="train",
            messages=[{"role": "user", "content": text, "images": images}],
            rubric=[{"id": "kind", "description": "Is kind."}],
        )
        counts = [min(CASES_A_PART, cases - start) for start in range(0, cases, CASES_A_PART)]
        chunks = {count: self.store.put(CaseChunk(cases=(case,) * count)) for count in set(counts)}
        revision = self.store.put(Revision(base="Teach."))
        self.order = Order(
            run=name,
            number=0,
            kind="cases",
            parts=tuple(Part(source=chunks[count], count=count) for count in counts),
            arms=tuple(
                Arm(name=f"arm-{n}", revision=revision, actor=actor)
                for n, actor in enumerate(actors or [settings.model("actor")] * arms)
            ),
            models={"judge": settings.model("judge")},
        )
        self.assignment = Assignment(order=self.store.put(self.order), number=0, earlier=earlier or {})
        self.epoch = 0
        self.resume(**caps)

    def resume(self, *, repair=False, **caps):
        self.epoch += 1
        self.assignment = self.assignment.model_copy(update={"repairs": self.assignment.repairs + repair})
        marker = OpenRun(self.store.project, self.name, self.epoch)
        Store(self.store.backend, FARM).swap_ref(marker.ref, None, OpenRunEntry(at=0))
        self._control(RunControl(epoch=self.epoch, assignment=self.assignment, caps=Caps(**caps)))

    def pause(self):
        self._control(RunControl(epoch=self.epoch))

    @property
    def progress(self):
        """An empty one until the scheduler has written for the present epoch."""
        held = self.store.read_ref(progress_ref(self.name, 0), Progress)
        if held and held.value.epoch == self.epoch:
            return held.value
        return Progress(epoch=self.epoch, updated=0, expected=0)

    @property
    def halt(self):
        return self.progress.halt

    @property
    def manifest(self):
        return self.store.get(self.progress.manifest, Manifest)

    @property
    def calls(self):
        return sum(spend.calls for spend in self.progress.spend.values())

    @property
    def unsure_calls(self):
        return sum(spend.unsure_calls for spend in self.progress.spend.values())

    def attempts(self):
        return [each for page in self.manifest.pages for each in self.store.get(page, ManifestPage).attempts]

    def missing(self):
        """The code of each missing episode, after checking the manifest as strictly as the gate would."""
        last, chosen, steps, stored = {}, {}, Counter(), {}
        segments = Segments(self.store, self.name, 0)
        for attempt in self.attempts():
            assert attempt.step == steps[attempt.episode], "a job was skipped, or has two results"
            assert attempt.after == chosen.get(attempt.episode), "a job was built on a discarded duplicate"
            last[attempt.episode] = attempt
            if attempt.outcome == "done":
                digest, entry = attempt.place
                segment = stored.get(digest) or stored.setdefault(digest, segments.get(digest))
                assert segment.entries[entry].attempt == attempt.model_copy(update={"place": None})
                chosen[attempt.episode] = attempt.place
                steps[attempt.episode] += 1
        assert sorted(last) == list(range(self.order.episodes))
        assert not any(each.outcome == "done" and each.next for each in last.values()), (
            "an episode breaks off"
        )
        missing = {episode: each.code for episode, each in last.items() if each.outcome != "done"}
        assert (self.progress.missing, self.progress.finished) == (len(missing), len(last) - len(missing))
        return missing

    def _control(self, control):
        self.store.update_ref(run_ref(self.name), RunControl, lambda _: control)
