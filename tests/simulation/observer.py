"""Holds each write, message, call and log line against the farm's invariants, at the moment it happens.

It imports nothing from the product and asks it nothing.
"""

import hashlib
import json
import logging
import math
from collections import Counter, defaultdict

from tests.simulation import marker
from tests.simulation.mirror import REFS, Choice, Mirror
from tests.simulation.models import PRIVATE

SPLITS = ("train", "validation", "holdout")
UNDER_WAY = ("running", "paused")


class Violation(AssertionError):
    def __init__(self, rule, detail):
        super().__init__(f"{rule}: {detail}")
        self.rule = rule


class Observer:
    def __init__(self, clock, note, prices):
        self.mirror = Mirror()
        self.excuses = {"worker_lost"}
        """The codes with which an episode may go missing. An outage is never among them."""
        self.at_fault = set()
        """The (run, order, episode) of each job that always fails, and so may go missing with any code."""
        self.causes = {"paused"}
        """The codes with which a run may pause, beside its caps: those of the faults that have struck."""
        self.pauses, self.served = defaultdict(list), defaultdict(dict)
        self.calls, self.cost = Counter(), Counter()
        self._clock, self._note, self._prices = clock, note, prices
        self._violations, self._first_takers, self._generation_at_report = [], {}, {}

    def expect(self, holds, rule, detail):
        """Raising here would not do: the code under test would catch it."""
        if not holds:
            self._violations.append(Violation(rule, f"{detail} (at {self._clock():.3f} s)"))

    def raise_first(self):
        if self._violations:
            raise self._violations[0]

    def written(self, key, data):
        before, self.mirror.blobs[key] = self.mirror.blobs.get(key), data
        if "/refs/" not in key:
            named = data and key.endswith(hashlib.sha256(data).hexdigest())
            self.expect(named and before is None, "objects never change", key)
            if data and b'"format":"brief/1"' in data:
                self._briefed(data.decode())
        elif key.startswith(REFS):
            kind, _, name = key.removeprefix(REFS).partition("/")
            if kind in ("journal", "keys"):
                self.expect(data and before is None, "objects never change", key)
            checks = {"journal": self._journaled, "runs": self._changed, "ledger": self._entered}
            if check := {**checks, "pointer": self._moved}.get(kind):
                check(name, json.loads(data)["value"])

    def refused(self, key, data):
        if key.startswith(REFS):
            self._note(f"lost a race for {key.removeprefix(REFS).partition('/')[0]}")

    def posted(self, message):
        self.expect(PRIVATE not in message.model_dump_json(), "messages carry ids", "text crossed the broker")
        for job in getattr(message, "jobs", ()):
            if job.episode >= 0:
                self._sent(message.order, job)
        for status in getattr(message, "batches", ()):
            # A worker that hands its jobs back without a call was still the first to be given them.
            if status.attempts:
                self._first_takers.setdefault(status.id, message.worker)

    def logged(self, record):
        self._note(f"log: {record.msg}", getattr(record, "run", ""))
        self.expect(PRIVATE not in repr(vars(record)), "messages carry ids", f"text in the log: {record.msg}")
        self.expect(record.levelno < logging.ERROR, "no internal error", logging.Formatter().format(record))

    def called(self, batch, worker, ask, answer):
        """No cap can stop a second worker to which the broker hands a batch, so that is not counted."""
        if self._first_takers.setdefault(batch.id, worker) != worker:
            self._note("batch run twice")
        elif answer.billed != "no":
            prices, caps = self._prices, self.mirror.runs[ask.run].get("caps", {})
            self.calls[ask.run] += 1
            self.cost[ask.run] += ask.input_tokens * prices["input_price_per_million"] / 1e6
            self.cost[ask.run] += answer.output_tokens * prices["output_price_per_million"] / 1e6
            for cap, spent in (("max_calls", self.calls[ask.run]), ("max_cost", self.cost[ask.run])):
                within = spent <= caps.get(cap, math.inf) + 1e-9
                self.expect(within, "caps are hard", f"{ask.run} spent {spent} under {caps}")

    def at_rest(self):
        """What must hold once every run has ended."""
        mirror = self.mirror
        movers = {generation.get("run") for generation in mirror.generations}
        for run, state in mirror.runs.items():
            spec = mirror.spec(run)
            self.expect(state.get("activated", False) == (run in movers), "one winner", f"{run} misreports")
            if state["status"] == "accepted" and "holdout" in spec["splits"]:
                followed = len(mirror.generations) > spec["generation"] + 1
                self.expect(followed, "one winner", f"{run} was accepted, and nobody moved the pointer")
        self.raise_first()

    def _sent(self, order, job):
        where = f"episode {job.episode}, step {job.step} of {order.run}/{order.number}"
        chosen = self.mirror.chosen.get((order.run, order.number), {})
        self.expect((job.episode, job.step) not in chosen, "never asked again", where)
        before = chosen.get((job.episode, job.step - 1))
        durable = not job.step or (before and before.place == list(job.after))
        self.expect(durable, "chosen before it is built on", where)
        stages = self.mirror.runs[order.run].get("stages", [])
        self.expect(order.digest in [stage["order"] for stage in stages], "only what was ordered", where)

    def _journaled(self, name, entry):
        run, number, *_ = name.split("/")
        chosen = self.mirror.chosen.setdefault((run, int(number)), {})
        for note in entry.get("notes", ()):
            attempt, counts = note["attempt"], note.get("counts", True)
            where = f"episode {attempt['episode']}, step {attempt['step']} of {run}/{number}"
            if attempt["outcome"] == "done" and counts:
                self._choose(chosen, attempt, self.mirror.entry(run, number, attempt["place"]), where)
                self._served(run, attempt, chosen, where)
            elif attempt["outcome"] == "done" and attempt["episode"] >= 0:
                self._note("duplicate set aside", where)
            elif note.get("last"):
                is_at_fault = (run, int(number), attempt["episode"]) in self.at_fault
                self.expect(
                    is_at_fault or attempt["code"] in self.excuses,
                    "nothing is lost",
                    f"{where}: {attempt['code']}",
                )

    def _choose(self, chosen, attempt, stored, where):
        episode, step = attempt["episode"], attempt["step"]
        self.expect((episode, step) not in chosen, "one job, one result", where)
        real = stored and {**stored["attempt"], "place": attempt["place"]} == attempt
        self.expect(real, "chosen before it is built on", f"{where} is not stored")
        self.expect("code" not in attempt, "an outage is never scored", where)
        body = stored["body"]
        chosen[episode, step] = Choice(attempt["place"], body, is_last="next" not in attempt)
        if body["kind"] == "judgment":
            before = chosen.get((episode, step - 1))
            graded = int(body["marks"][0]["rationale"].split()[-1])
            same = before and marker.reply_in(before.body)["serial"] == graded
            self.expect(same, "the judge graded the chosen execution", where)

    def _served(self, run, attempt, chosen, where):
        """An arm is known by what its actor was told."""
        body = chosen[attempt["episode"], attempt["step"]].body
        if attempt["role"] == "actor":
            names, arm = body.get("actor_models", ()), marker.reply_in(body)["told"]
        else:
            names, arm = filter(None, [body.get("judge_model")]), None
        for name in names:
            first = self.served[run, attempt["role"]].setdefault(arm, name)
            self.expect(name == first, "one model an arm", f"{where} was served by {name}, after {first}")

    def _changed(self, run, state):
        before, self.mirror.runs[run] = self.mirror.runs.get(run, {}), state
        if before and before | {name: state.get(name) for name in ("changed", "used_by")} == state:
            return  # Another run has claimed its episodes.
        known = before.get("stages", [])
        for number, stage in enumerate(state.get("stages", [])):
            if number >= len(known):
                self._begun(run, stage)
            if "report" in stage and stage not in known:
                self._assessed(run, number, stage)
        if "queued_behind" in state:
            self._note("queued for the holdout", run)
        if before.get("status") != state["status"]:
            code = state.get("error", {}).get("code")
            self._note(f"{state['status']}: {code}" if code else state["status"], run)
            if state["status"] == "paused":
                self.pauses[run].append(state["error"])
                self.expect(code in {*self.causes, *state.get("caps", {})}, "pauses are true", state["error"])
        if before.get("verdict", state.get("verdict")) != state.get("verdict") or (
            before.get("status", "running") not in UNDER_WAY
        ):
            on_record = before.get("verdict") in state.get("repaired_verdicts", ())
            repair = before["status"] == "invalid" and on_record
            self.expect(repair, "an end is final", f"{run} changed after it was {before['status']}")
            unsealed = any((each["run"], each["use"]) == (run, "unsealed") for each in self.mirror.ledger)
            self.expect(not unsealed, "an end is final", f"{run} was repaired after it was unsealed")
            self._note(f"repair: {known[-1]['name']}", run)
        if "verdict" in state:
            stated, due = self.mirror.get(state["verdict"])["status"], marker.status(self.mirror, state)
            agree = stated == due and state["status"] in ("running", due)
            self.expect(agree, "verdicts follow from judgments", f"{run} is {stated}, and should be {due}")
        else:
            undecided = state["status"] in (*UNDER_WAY, "cancelled", "refused")
            self.expect(undecided, "verdicts follow from judgments", f"{run} ended without one")

    def _begun(self, run, stage):
        mirror, split = self.mirror, stage["name"].removesuffix("-confirmation")
        self._note(f"stage: {stage['name']}", run)
        if split not in SPLITS:
            return
        spec = mirror.spec(run)
        entered = [
            entry["split"]
            for entry in mirror.ledger
            if (entry["run"], entry["use"]) == (run, split)
            and entry.get("portion_of", entry["split"]) == spec["splits"][split]
        ]
        self.expect(entered, "consume, then run", f"the {split} of {run} is not in the ledger")
        whole = [(case, spec["repeats"]) for each in entered for case, _ in mirror.cases(each)]
        if split == "train" and "search" in spec:
            sampled = all(case in [each for each, _ in whole] for case, _ in mirror.cases(stage["order"]))
            self.expect(sampled, "each role sees its share", f"the search of {run} left training")
        elif spec["policy"] == "sequential" and split != "train":
            within = all(case in [each for each, _ in whole] for case, _ in mirror.cases(stage["order"]))
            self.expect(within, "only what was ordered", f"a look of {run} left its {split}")
        elif stage["name"] == split:
            self.expect(mirror.cases(stage["order"]) == whole, "only what was ordered", f"{split} of {run}")

    def _assessed(self, run, number, stage):
        mirror, where = self.mirror, f"{stage['name']} of {run}"
        self._generation_at_report[run] = len(mirror.generations) - 1
        pages = map(mirror.get, mirror.get(stage["manifest"])["pages"])
        listed = [each["place"] for page in pages for each in page["attempts"] if each["outcome"] == "done"]
        chosen = [choice.place for choice in mirror.chosen.get((run, number), {}).values()]
        self.expect(listed == chosen, "one job, one result", f"the manifest of {where} is not the journal's")
        if stage["name"] in SPLITS:
            stated = [arm["score"] for arm in mirror.get(stage["report"])["arms"]]
            if (arms := marker.grades(mirror, stage["order"])) is None:
                self.expect(set(stated) == {None}, "missing is never scored", f"{where} has {stated}")
            else:
                due = [float(marker.score(arm)) for arm in arms]
                self.expect(stated == due, "scores follow from judgments", f"{where}: {stated}, not {due}")

    def _entered(self, _, head):
        mirror = self.mirror
        entries = [each for page in head.get("pages", ()) for each in mirror.get(page)["entries"]]
        *earlier, entry = *entries, *head.get("recent", ())
        self.expect(earlier == mirror.ledger, "the ledger only grows", f"{entry['run']} overwrote an entry")
        mirror.ledger.append(entry)
        if entry["use"] == "holdout":
            run, tasks = entry["run"], mirror.tasks(entry["split"])
            users = [other["run"] for other in earlier if tasks & mirror.tasks(other["split"])]
            self.expect(not users, "a holdout is used once", f"{run} repeats {users}")
            active = self._generation_at_report.get(run) == mirror.spec(run)["generation"]
            self.expect(active, "no holdout for a stale incumbent", run)
            # One that has been resumed may have been paused when this run looked.
            others = (mirror.runs[other["run"]] for other in earlier if other["use"] == "holdout")
            busy = any((other["status"], other["epoch"]) == ("running", 0) for other in others)
            self.expect(not busy, "one holdout at a time", run)

    def _moved(self, _, generation):
        mirror, run = self.mirror, generation.get("run")
        self._note(f"pointer: {generation['cause']}", run or "")
        self.expect(generation["number"] == len(mirror.generations), "one winner", "a move was overwritten")
        if generation["cause"] == "promotion":
            state, spec = mirror.runs[run], mirror.spec(run)
            verdict = mirror.get(state["verdict"]) if "verdict" in state else {}
            earned = (verdict.get("status"), verdict.get("candidate")) == ("accepted", generation["revision"])
            checked = "holdout" in spec["splits"] or verdict.get("validation_only")
            self.expect(earned and checked, "verdict, then pointer", run)
            active = mirror.generations[-1]
            evaluated = (spec["generation"], spec["incumbent"]) == (active["number"], active["revision"])
            self.expect(evaluated, "one winner", f"{run} replaced a generation that it did not evaluate")
        elif mirror.generations:
            once_active = generation["revision"] in [each["revision"] for each in mirror.generations]
            self.expect(once_active, "verdict, then pointer", "a rollback to what was never active")
        mirror.generations.append(generation)

    def _briefed(self, text):
        mirror = self.mirror
        splits = (each for run in mirror.runs for each in mirror.spec(run)["splits"].items())
        unseen = {task for name, split in splits if name != "train" for task in mirror.tasks(split)}
        self.expect(not any(task in text for task in unseen), "each role sees its share", "a brief leaks")
