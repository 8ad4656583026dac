"""The calls that a rejudge would make: the judge's, on each reply that an earlier run scored."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from evalfarm_gate.planning.workload import ExpectedCall, Models, StageWorkload, episode_calls
from evalfarm_gate.project.packs import cases_of
from evalfarm_gate.runs.kinds.rejudge.replies import Rubrics, scored_orders, splits_to_rejudge
from evalfarm_gate.runs.state import load_run
from evalfarm_gate.runs.submitting.draft import Draft


def rejudge_stages(draft: Draft, models: Models) -> Iterator[StageWorkload]:
    draft.kind.check(draft.request)
    store, earlier = draft.project.store, load_run(draft.project, draft.request.from_run or "")
    rubrics = None if draft.pack.digest == earlier.spec.pack else Rubrics(store, draft.pack)
    # The earlier run's models bound the length of the conversations that the judge will read.
    models = {**earlier.spec.models, **models}
    for split in splits_to_rejudge(earlier):
        calls: Counter[ExpectedCall] = Counter()
        for order, _ in scored_orders(earlier, split):
            for part in order.parts:
                for case in cases_of(store, [part]):
                    for call in episode_calls(rubrics.applied(case) if rubrics else case, models, 0):
                        if call.role == "judge":
                            calls[call] += part.repeats * len(order.arms)
        yield StageWorkload(split, calls, calls)
