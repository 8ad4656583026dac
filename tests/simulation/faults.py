"""Everything that goes wrong, drawn from the seed, until the weather clears."""

from functools import partial

from tests.support.virtual_provider import NO_CONNECTION, OVERLOADED, SERVER_ERROR, Answer, throttled

TIMEOUT = Answer("fault", "timeout", "unknown", seconds=1.0)
_OUTAGES = (NO_CONNECTION, OVERLOADED, throttled(1), Answer("blocked", "quota_exhausted"))
_LOST_REPLIES = ("loses the reply", "is refused its own retry", "lands late")
_CRASHES = ("crashes before", "crashes after")


class Storm:
    """Each seed turns on only some kinds of fault: all at once would let little else happen."""

    def __init__(self, world, seconds):
        self._world, self._random = world, world.random
        self.seconds, world.is_calm = seconds, False
        world.observer.causes |= {"no_workers", "no_scheduler"}
        self._lag = 0.0, 0.0
        self._provider_down = 0.0, None
        self._crashes, self._lost_replies = self._rate(0.01, 0.03), self._rate(0.03, 0.15)
        self._stalls, self._flakes, late = self._rate(0.05, 0.2), self._rate(0.03), self._rate(0.03, 0.1)
        self._failed_once, self._at_call = set(), {}
        broker, usual, brisk = world.broker, world.broker.delay, world.gate_delay
        broker.loss, broker.doubling = self._rate(0.03, 0.15), self._rate(0.2, 0.6)
        broker.delay = lambda: (
            self._random.uniform(0.3, 6) if self._strikes(late) else usual() + self._lag_now()
        )
        world.gate_delay = lambda key, writing: brisk(key, writing) + self._stall(key, writing)
        world.mishap, world.provider.rule = self._mishap, self._answer
        blows = [
            *(partial(self._kill, service) for service in world.processes),
            self._kill_everything,
            self._flush_redis,
            self._cut_off_the_store,
            self._cut_off_one_process,
            self._take_down_the_provider,
            self._stop_the_leader,
            partial(self._hold_up_the_leader, "frozen_until"),
            partial(self._hold_up_the_leader, "stalled_until"),
            partial(self._hold_up_the_leader, "starved_until"),
            self._freeze_a_worker,
            self._slow_down_the_broker,
            self._slow_down_the_models,
        ]
        for blow in self._random.choices(blows, k=self._random.randint(1, 4)):
            # By the clock alone, most would fall between stages, when no call is in flight.
            if self._random.random() < 0.6:
                self._at_call[self._random.randint(1, 50)] = blow
            else:
                world.timeline.after(self._random.uniform(0.5, seconds), blow)
        world.timeline.after(seconds, self._clear)

    def _rate(self, *rates):
        return self._random.choice(rates) if self._random.random() < 0.5 else 0

    def _strikes(self, rate):
        return self._world.timeline.now < self.seconds and self._random.random() < rate

    def _until(self):
        return self._world.timeline.now + self._random.choice([0.5, 2, 5, 8])

    def _clear(self):
        self._world.broker.loss = self._world.broker.doubling = 0
        self._world.note("the storm is over")

    def _stall(self, key, writing):
        """A gate that waits between its read and its write is what lets a rival in."""
        if writing and key.endswith(("/ledger", "/pointer")):
            return self._random.uniform(0, 1.5)
        return (
            self._random.expovariate(1)
            if self._strikes(self._stalls if writing else self._stalls / 10)
            else 0
        )

    def _mishap(self, service, key):
        if self._strikes(self._crashes * (3 if service == "gate" else 1)):
            return self._random.choice(_CRASHES)
        if self._strikes(self._lost_replies):
            return self._random.choice(_LOST_REPLIES)
        return None

    def _answer(self, ask):
        if (blow := self._at_call.get(len(self._world.provider.log))) and self._strikes(1):
            self._world.timeline.after(self._random.uniform(0, 0.4), blow)
        until, answer = self._provider_down
        if self._world.timeline.now < until:
            return answer
        if ask not in self._failed_once and self._strikes(self._flakes):
            self._failed_once.add(ask)
            return self._random.choice([SERVER_ERROR, TIMEOUT, Answer("unusable", "truncated", "yes")])
        return None

    def _leader(self):
        schedulers = self._world.processes["scheduler"]
        return max(schedulers, key=lambda process: process.alive and process.scheduler.leading)

    def _kill(self, service):
        self._world.note(f"{service} killed")
        victim = (
            self._leader() if service == "scheduler" else self._random.choice(self._world.processes[service])
        )
        victim.kill()

    def _kill_everything(self):
        self._flush_redis()
        self._world.note("everything killed")
        for processes in self._world.processes.values():
            for process in processes:
                process.kill()

    def _flush_redis(self):
        self._world.note("redis flushed")
        self._world.broker.go_down(self._random.choice([0, 0, 1, 7]))

    def _cut_off_the_store(self):
        self._world.store_away_until = self._until()
        self._world.note("store away", f"until {self._world.store_away_until:.3f}")

    def _cut_off_one_process(self):
        service, processes = self._random.choice(list(self._world.processes.items()))
        self._random.choice(processes).link.away_until = self._until()
        self._world.note(f"{service} cut off")

    def _take_down_the_provider(self):
        self._provider_down = self._until(), self._random.choice(_OUTAGES)
        self._world.note("provider down", self._provider_down[1].code)
        self._world.observer.causes |= {"provider_unavailable", self._provider_down[1].code}

    def _stop_the_leader(self):
        self._world.note("scheduler stopped")
        self._leader().scheduler.stop()

    def _hold_up_the_leader(self, how):
        setattr(self._leader(), how, self._until())
        self._world.note("scheduler held up", how)

    def _freeze_a_worker(self):
        worker, seconds = (
            self._random.choice(self._world.processes["worker"]),
            self._random.choice([3, 6, 15]),
        )
        worker.frozen = True
        self._world.timeline.after(seconds, lambda: setattr(worker, "frozen", False))
        self._world.note("worker frozen", f"for {seconds} s")

    def _slow_down_the_broker(self):
        self._lag = self._world.timeline.now + self._random.choice([8, 25]), self._random.choice([1.5, 3])
        self._world.note("broker slow", f"by {self._lag[1]} s")

    def _lag_now(self):
        until, seconds = self._lag
        return seconds if self._world.timeline.now < until else 0

    def _slow_down_the_models(self):
        provider = self._world.provider
        self._world.timeline.after(8, partial(setattr, provider, "latency", provider.latency))
        provider.latency = 4
        self._world.note("models slow")
