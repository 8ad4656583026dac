import re

import pytest

from evalfarm_core.episodes import opening, with_turn
from evalfarm_core.model.cases import Case
from evalfarm_core.model.conversations import ToolCall, Turn
from evalfarm_gate.exports.episodes import DescribedDraw, EpisodeDocument
from evalfarm_gate.pages.rendering import templates
from evalfarm_gate.pages.side_by_side import side_by_side
from tests.pages.support import API, HOME, SEALED, SHOWN, visitor, words
from tests.support.packs import make_cases


@pytest.fixture
def read(farm, client):
    return lambda name, more="": words(client.get(f"{HOME}/runs/{farm.runs[name]}{more}").raise_for_status())


def test_every_link_leads_to_a_page_that_forbids_scripts(everything):
    assert len(everything) > 60
    for address, page in everything.items():
        assert page.status_code == 200, address
        assert page.headers["x-content-type-options"] == "nosniff"
        if "export" not in address.path:
            assert page.headers["content-security-policy"].startswith(
                "default-src 'none'; style-src 'sha256-"
            )
            assert not re.search("<script|<img|[\x00\x1b\u202e]", page.text), address


def test_no_page_download_or_route_gives_anything_of_a_sealed_holdout(farm, client, everything, read):
    assert not [address for address, page in everything.items() if SEALED in page.text]
    assert "Holdout Passed 12 episodes in 6 families, sealed" in read("improved")
    run = farm.runs["improved"]
    for part in ("episodes", "families"):
        assert client.get(f"{HOME}/runs/{run}/holdout/{part}").status_code == 403
        assert farm.gate.get(f"{API}/runs/{run}/splits/holdout/{part}").status_code == 403


def test_an_unsealed_holdout_shows_its_families_and_who_unsealed_it(workspace):
    workspace.init()
    cases = make_cases()
    run = workspace.experiment("promote", cases)["id"]
    gate = workspace.serve(working=False)
    client, family = visitor(gate), cases[-1]["family"]
    paths = [f"{HOME}/runs/{run}{more}" for more in ("", "/holdout/episodes", "/export")]
    assert [family in client.get(path).text for path in paths] == [False] * 3
    gate.post(f"{API}/runs/{run}/unseal").raise_for_status()
    assert [family in client.get(path).text for path in paths] == [True] * 3
    assert "Unsealed by admin" in words(client.get(f"{HOME}/holdouts"))


def test_a_verdict_gives_its_evidence_each_rule_and_the_diff(read):
    page = read("rejected")
    assert "Rejected compare Evidence: synthetic, simulated" in page
    assert "Failed: No family regresses 1 of 12 lost" in page
    assert "Passed: Mean gain +0.188" in page
    assert "End with a question." in page


def test_many_families_are_counted_in_bins_and_the_worst_are_named(read):
    page = read("binned")
    assert re.search("1 family: −0.250 .* 24 families: \\+0.250", page)
    assert re.search(r"The 10 worst families .*? validation-\w+-0 loss confirmed", page)


def test_replies_are_paged_and_can_be_narrowed_to_flips_or_one_family(farm, client):
    def cases(**query):
        page = client.get(f"{HOME}/runs/{farm.runs['rejected']}/validation/episodes", params=query)
        return re.findall('<h2 class="name"><a [^>]*>(.*?)</a>', page.text)

    pack = make_cases("validation", families=12)
    ids = sorted(case["id"] for case in pack)
    assert sorted(cases() + cases(page=2)) == ids
    assert cases(page=99) == cases(page=2)
    assert set(ids) - {*cases(flipped=1), *cases(flipped=1, page=2)} == {pack[1]["id"]}
    assert cases(family=pack[1]["family"]) == [pack[1]["id"]]
    assert cases(family=pack[1]["family"], flipped=1) == cases(family="none such") == []


def test_every_turn_of_every_conversation_is_shown_on_both_arms(read):
    page = read("hostile", "/validation/episodes")
    assert page.count(f"Turn 3: User And a second question? Turn 4: Actor {SHOWN} A new conversation") == 2
    assert page.count(f"Pass {SHOWN}") == 2


def test_tool_calls_are_shown_and_a_very_long_reply_is_cut_on_a_page():
    case = Case.model_validate(make_cases("train", families=1)[0])
    call = ToolCall(name="find_lesson", arguments='{"query": "<b>"}', result="Unit fractions")
    turn = Turn(role="assistant", content="x" * 150, by_actor=True, tool_calls=(call,))
    episode = EpisodeDocument.model_construct(
        arm="incumbent",
        missing=False,
        score=1,
        flags=(),
        marks=(),
        conversations=with_turn(opening(case), turn),
    )
    page = (
        templates()
        .get_template("draw.html")
        .module.body(side_by_side(DescribedDraw(case, (episode,), None)), 100)
    )
    for shown in ("find_lesson", "&lt;b&gt;", "Unit fractions", "[50 more characters"):
        assert shown in page
    assert "x" * 101 not in page


def test_an_invalid_run_says_what_is_missing_and_why_and_gives_no_score(read):
    page = read("invalid")
    assert "2 missing (actor: " in page
    assert "<script>alert(1)</script>" in page
    assert "Mean gain" not in page


def test_proposals_sweeps_and_calibrations_have_their_own_findings(read):
    assert "Hypothesis:" in read("improved")
    assert read("sweep").count("temperature") >= 3
    assert "Evidence: judge agreement" in read("calibration")
    assert "false fail hint" in read("calibration")


def test_an_open_run_shows_its_progress_and_refreshes_until_told_not_to(farm, client, read):
    page = read("paused")
    assert re.search(r"Stage: validation .* Episodes \d+ of 12 .*Calls \d+ of at most 20", page)
    assert re.search(r"Cost 0\.\d+ .* 60,000 calls from the settings", page)
    assert not re.search("In flight|Used, by all runs", page)
    refreshes = [
        'http-equiv="refresh"' in client.get(f"{HOME}/runs/{farm.runs[name]}{query}").text
        for name, query in (("paused", ""), ("paused", "?refresh=0"), ("rejected", ""))
    ]
    assert refreshes == [True, False, False]


def test_runs_are_paged_and_a_running_one_says_what_it_waits_for(workspace):
    workspace.init()
    gate = workspace.serve(working=False)
    lines = (workspace.folder / workspace.pack()).read_bytes()
    wanted = {"kind": "teaching-bench", "pack": gate.post(f"{API}/packs", content=lines).json()["digest"]}
    ids = [gate.post(f"{API}/runs", json=wanted).json()["id"] for _ in range(26)]
    client = visitor(gate)
    first = client.get("/")
    pages = [first.text, client.get(first.url.join(re.search('rel="next" href="(.*?)"', first.text)[1])).text]
    assert [[run for run in ids if run in page] for page in pages] == [ids[1:], ids[:1]]
    assert "Running teaching-bench" in (page := words(client.get(f"{HOME}/runs/{ids[-1]}")))
    assert "Waiting for the gate" in page


def test_the_pointer_holdouts_and_knowledge_each_name_the_run_behind_them(farm, client):
    pages = {name: words(client.get(f"{HOME}/{name}")) for name in ("pointer", "holdouts", "knowledge")}
    assert all(farm.runs["improved"] in page for page in pages.values())
    assert re.search(r"Generation 1 \w+ Active Promoted by admin.* \+ ## .*Generation 0", pages["pointer"])
    assert re.search(r"fresh \w+ 6 6 1 Available .*Sealed", pages["holdouts"])
    assert "Not available 6 cases already run" in pages["holdouts"]
    assert "Skills tried" in pages["knowledge"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        (f"{HOME}/runs/<b>%00", 404),
        (f"{HOME}/nowhere", 404),
        (f"{HOME}/runs?page=0", 400),
        ("/projects/No%20Such/runs", 400),
        ("/projects?name=//elsewhere", 400),
    ],
)
def test_an_error_on_a_page_is_a_page(client, path, status):
    page = client.get(path)
    assert page.status_code == status
    assert "Back to the runs" in page.text
    assert "<b>" not in page.text


def test_the_project_menu_lists_a_project_that_has_runs_and_no_token(workspace):
    files = ("--cases", workspace.pack(), "--revision", workspace.write("base.md", "Give a hint."))
    workspace.json("teaching-bench", *files, "--project", "physics", "--detach")

    assert 'href="/projects/physics/runs"' in workspace.serve(working=False).get("/").text
