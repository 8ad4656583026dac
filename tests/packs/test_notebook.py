import asyncio
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from evalfarm import Client, EvalfarmError
from tests.support.packs import BASE, BETTER, make_cases


def test_a_local_client_runs_inside_an_event_loop_and_gives_flat_rows(workspace):
    workspace.init()
    cases = [case | {"domain": "sums", "metadata": {"year": 6}} for case in make_cases()]

    async def cell():
        with Client.local(workspace.folder) as client:
            bench = client.submit("teaching-bench", workspace.pack(cases))
            promotion = client.wait(
                client.submit("promote", "pack.jsonl", instructions=BETTER).id, timeout=100
            )
            return client.run(bench.id), promotion, client.episodes(bench.id), client.episodes(promotion.id)

    bench, promotion, rows, paired = asyncio.run(cell())
    rows = list(rows)
    assert (bench.status, promotion.activated) == ("completed", True)
    assert len(rows) == bench.splits["train"].expected
    assert sum(row["score"] for row in rows) / len(rows) == pytest.approx(bench.splits["train"].score)
    assert all((row["domain"], row["metadata"]) == ("sums", {"year": 6}) for row in rows)
    assert {row["split"] for row in paired} == {"validation"}


def test_an_open_client_leaves_other_runs_and_commands_alone(workspace):
    arguments = ("teaching-bench", "--cases", workspace.pack(), "--revision", workspace.write("b.md", BASE))
    left = workspace.json(*arguments, "--detach")
    with Client.local() as client:
        assert workspace.json(*arguments)["status"] == "completed"
        assert client.run(left["id"]).status == "running"
        assert client.wait(left["id"], timeout=100).status == "completed"
        with pytest.raises(EvalfarmError) as caught:
            client.episodes("no-such-run")
    assert caught.value.code == "not_found"


def test_a_folder_with_no_settings_is_named(tmp_path):
    with pytest.raises(EvalfarmError, match=r"no settings at .*evalfarm init"):
        Client.local(tmp_path)


class Frame:
    """As much of a pandas data frame as the client uses."""

    iloc = None

    def __init__(self, rows):
        self.rows = rows

    def to_dict(self, orient):
        return {"records": self.rows}[orient]


def test_a_data_frame_is_tried_with_its_dates_arrays_and_missing_cells(workspace):
    frame = Frame(
        [
            {
                "question": "Half of 8?",
                "answer": np.int64(4),
                "day": date(2026, 3, 2),
                "tags": np.array([1, 2]),
            },
            {"question": "Half of 6?", "answer": 3, "day": np.datetime64("NaT", "D"), "tags": float("nan")},
        ]
    )
    with Client.local() as client:
        run = client.submit("try", frame, instructions=BASE, labels={"pr": 42}, max_calls=np.int64(9))
        run = client.wait(run.id, timeout=100)
        assert [row["metadata"] for row in client.episodes(run.id)] == [
            {"day": "2026-03-02", "tags": [1, 2]},
            {},
        ]
        assert run.labels == {"pr": "42"}
        assert [each.id for each in client.runs(status=["paused", "completed"], kind="try")] == [run.id]
        first, second = client.judge_sample(run.id).rows
        found = client.judge_calibrate(run.id, {first.item: np.True_, second.item: float("nan")})
    assert (found.labelled, found.unlabelled) == (1, 1)


def test_a_capped_comparison_is_resumed_and_its_candidate_promoted_by_the_runs_id(workspace):
    workspace.init()
    with Client.local() as client:
        run = client.wait(client.submit("compare", workspace.pack(), candidate=BETTER, max_calls=1).id)
        assert run.status == "paused"
        assert client.wait(client.resume(run.id, max_calls=1000).id, timeout=100).status == "accepted"
        assert client.wait(client.submit("promote", from_run=run.id).id, timeout=100).activated
        assert client.active().instructions == BETTER


def test_the_usual_slips_are_errors_that_say_what_to_give(workspace):
    with Client.local() as client:
        slips = {
            "Give its `.id`": lambda: client.wait(object()),
            "read_text": lambda: client.submit("try", [{"question": "Why?"}], instructions=Path("p.md")),
            "Row 1 is not a dict": lambda: client.submit("try", ["Why?"], instructions=BASE),
            "needs cases": lambda: client.submit("teaching-bench"),
            "holds a set": lambda: client.prune({90}),
        }
        for advice, slip in slips.items():
            with pytest.raises(EvalfarmError, match=advice):
                slip()
