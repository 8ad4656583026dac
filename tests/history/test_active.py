import pytest

from evalfarm import Client, EvalfarmError
from evalfarm.client import active
from evalfarm_gate.project import pointer
from tests.history.stores import Watched
from tests.support.packs import BASE, BETTER


def test_an_application_starts_and_serves_while_the_gate_is_down(history, workspace, monkeypatch):
    monkeypatch.setattr(active, "_RETRY_SECONDS", 0)
    store = Watched(history.project.farm.backend)
    gate = workspace.serve(working=False, backend=store)
    token, cache = gate.token("app"), workspace.folder / "new" / "active.json"

    def fresh_start(**options):
        with Client(gate.url, token, cache=cache, **options) as client:
            client._gate.patience = 0
            return client.active()

    seen = fresh_start()
    assert (seen.instructions, seen.stale) == (BETTER, False)
    store._fail_from = 1
    kept = fresh_start()
    assert (kept.instructions, kept.stale, kept.fetched_at) == (BETTER, True, seen.fetched_at)
    assert kept.age_seconds > 0
    with pytest.raises(EvalfarmError):
        fresh_start(project="another")

    store._fail_from = None
    cache.write_text("{")
    pointer.roll_back(history.project, "0", "admin")
    assert fresh_start().instructions == BASE
    gate.delete("/v1/tokens/tester").raise_for_status()
    with pytest.raises(EvalfarmError, match="revoked"):
        fresh_start()
