import asyncio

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
