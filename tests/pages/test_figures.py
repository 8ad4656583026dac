"""Each figure on a run's page leads to exactly the episodes that it counts."""

import html
import json
import re
import tarfile

import pytest

from tests.compatibility.test_released_stores import STORES
from tests.pages.physics import (
    ARABIC,
    LONG_NAME,
    PHYSICS,
    RAMBLING,
    ROLLBACK_REASON,
    UNJUDGED,
    detailed_cases,
)
from tests.pages.support import API, HOME, SEALED, crawl, visitor, words

PHYSICS_API = "/v1" + PHYSICS


def links(page, part):
    """The text and the address of each link whose address holds `part`."""
    found = re.findall(r'(?s)<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>', page.text)
    return [
        (" ".join(html.unescape(re.sub("<[^>]+>", " ", text)).split()), html.unescape(address))
        for address, text in found
        if part in html.unescape(address)
    ]


def counted(client, address):
    return int(re.search(r'role="status">\s*(\d+) episode', client.get(address).text)[1])


@pytest.fixture
def page_of(farm, client):
    return lambda name, more="": client.get(f"{PHYSICS}/runs/{farm.physics[name]}{more}").raise_for_status()


@pytest.fixture
def listed(farm):
    def episodes(name, **filters):
        path, found, cursor = f"{PHYSICS_API}/runs/{farm.physics[name]}/splits/validation/episodes", [], "0"
        while cursor:
            page = (
                farm.gate.get(path, params={**filters, "limit": 7, "cursor": cursor})
                .raise_for_status()
                .json()
            )
            found, cursor = found + page["items"], page["next"]
        return found

    return episodes


@pytest.mark.parametrize("name", ["detailed", "bench", "early"])
def test_each_count_of_failures_leads_to_that_many_episodes(client, page_of, name):
    counts = [each for each in links(page_of(name), "outcome=failed") if "criterion=" in each[1]]
    assert counts
    assert [counted(client, address) for _, address in counts] == [int(text) for text, _ in counts]


def test_a_failed_rule_a_flag_and_a_slice_lead_to_what_they_count(client, page_of):
    page = page_of("detailed", "?by=metadata.level")
    figure, critical = links(page, "outcome=critical")[-1]
    assert int(re.match(r"failed in (\d+) of 16", figure)[1]) == counted(client, critical) >= 4
    ((figure, flagged),) = links(page, "flag=")
    assert (figure, counted(client, flagged)) == ("candidate: 1 cut off", 1)
    slices = {
        text: counted(client, address) for text, address in links(page, "where=") + links(page, "without=")
    }
    assert slices == {"hard": 3 * 4, "(no value)": 5 * 4}
    assert "1 case whose repeats disagree" in words(page)
    assert counted(client, links(page, "outcome=unsteady")[0][1]) == 2


def test_criteria_that_share_an_id_are_filtered_apart(client, page_of):
    rows = [address for text, address in links(page_of("detailed"), "criterion=c4") if text == "c4"]
    assert sorted(counted(client, address) for address in rows) == [2 * 4, 6 * 4]


def test_looks_confirming_episodes_and_a_searchs_stages_can_each_be_read(farm, client, page_of):
    looks = links(page_of("early"), "stage=")
    assert [counted(client, address) for _, address in looks] == [int(text) for text, _ in looks]
    assert (len(looks), "Stopped early" in words(page_of("early"))) == (2, True)

    binned = client.get(f"{HOME}/runs/{farm.runs['binned']}")
    text, address = next(each for each in links(binned, "confirmation=1") if each[0].isdigit())
    assert counted(client, address) == int(text) > 0

    ((_, check),) = links(page_of("search"), "train/episodes?stage=")
    first, checked = (client.get(address).text for address in (check.partition("?")[0], check))
    assert ('name="arm"' in first, 'name="arm"' in checked) == (False, True)


def test_a_bin_and_a_tally_lead_to_their_families(farm, client):
    page = client.get(f"{HOME}/runs/{farm.runs['binned']}")
    figures = links(page, "families?")
    for text, address in figures:
        families = {text for text, _ in links(client.get(address), "family=")} - {"loss confirmed"}
        assert len(families) == int(text.split()[0]), address
    assert len(figures) == 4


def _lost(episode, pair):
    return pair[1]["score"] < pair[0]["score"]


def _failed(episode, criterion):
    return any(mark["criterion_id"] == criterion and not mark["passed"] for mark in episode["marks"])


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        (
            {"outcome": "failed", "arm": "candidate"},
            lambda it, _: it["arm"] == "candidate" and it["score"] < 1,
        ),
        ({"outcome": "passed"}, lambda it, _: it["score"] == 1),
        ({"outcome": "failed", "criterion": "c4"}, lambda it, _: _failed(it, "c4")),
        ({"outcome": "lost"}, _lost),
        ({"outcome": "won"}, lambda it, pair: _lost(it, pair[::-1])),
        ({"outcome": "lost", "criterion": "no-question"}, lambda _, pair: _failed(pair[1], "no-question")),
        ({"family": f" {LONG_NAME}3", "text": "", "outcome": ""}, lambda it, _: it["family"][-1] == "3"),
        ({"where": "domain=waves", "flipped": 1}, lambda it, _: it["domain"] == "waves" and it["flipped"]),
        ({"text": "SUM += A[i];\n}"}, lambda it, _: it["reply"] == ARABIC),
        ({"text": "ما الذي"}, lambda it, _: it["reply"] == ARABIC),
    ],
)
def test_a_filter_on_the_api_gives_what_sifting_every_episode_gives(listed, filters, wanted):
    every = listed("detailed")
    expected = [each for n, each in enumerate(every) if wanted(each, every[n - n % 2 :][:2])]
    assert 0 < len(expected) < len(every)
    assert listed("detailed", **filters) == expected


def test_text_is_found_in_rationales_and_not_in_the_stores_own_words(listed):
    every = listed("detailed")
    rationale = every[0]["marks"][-1]["rationale"]
    expected = [each for each in every if any(rationale in mark["rationale"] for mark in each["marks"])]
    assert listed("detailed", text=rationale) == expected
    assert listed("detailed", text="criterion_id") == []


@pytest.mark.parametrize("query", ["outcome=bad", "arm=nobody", "where=colour=red", "without=x", "stage=-1"])
def test_a_filter_that_means_nothing_is_refused(farm, client, query):
    run = farm.physics["detailed"]
    assert farm.gate.get(f"{PHYSICS_API}/runs/{run}/splits/validation/episodes?{query}").status_code == 400
    assert client.get(f"{PHYSICS}/runs/{run}/validation/episodes?{query}").status_code == 400


def test_a_reply_whose_judgment_failed_is_on_the_page_on_the_api_and_in_every_export(client, page_of, listed):
    (missing,) = listed("unjudged", outcome="missing")
    assert (missing["reply"], missing["score"], missing["case_id"]) == (
        UNJUDGED,
        None,
        detailed_cases()[0]["id"],
    )
    assert (missing["failure"]["role"], missing["failure"]["reply"]) == ("judge", RAMBLING)
    assert listed("unjudged", text="rambles") == [missing]
    shown = [client.get(address) for _, address in links(page_of("unjudged"), "outcome=missing")]
    shown += [page_of("unjudged", f"/export?format={form}") for form in ("html", "jsonl", "csv")]
    assert [UNJUDGED in each.text and RAMBLING in each.text for each in shown] == [True] * 6


def test_confirming_episodes_are_in_the_html_export_and_in_the_others_when_asked_for(farm):
    path = f"{API}/runs/{farm.runs['binned']}/export"
    plain, whole = (
        [json.loads(line) for line in farm.gate.get(path, params={"all_stages": every}).text.splitlines()]
        for every in (False, True)
    )
    confirming = plain[0]["splits"]["validation"]["confirmation_episodes"]
    assert whole[: len(plain)] == plain
    added = [(each["confirmation"], each["scored"], each["stage"]) for each in whole[len(plain) :]]
    assert added == [(True, False, 1)] * confirming
    assert farm.gate.get(path, params={"format": "html"}).text.count(">to confirm a loss<") == confirming / 2


def test_no_filter_stage_or_slice_opens_a_sealed_holdout(farm, client):
    run = farm.runs["improved"]
    queries = [f"stage={number}" for number in range(6)] + ["confirmation=1", "outcome=missing", "text=a"]
    for query in [*queries, "where=domain=x", "arm=x", "criterion=x&outcome=failed"]:
        for split in ("train", "validation", "holdout"):
            pages = (
                client.get(f"{HOME}/runs/{run}/{split}/episodes?{query}"),
                farm.gate.get(f"{API}/runs/{run}/splits/{split}/episodes?{query}"),
            )
            assert not any(SEALED in page.text for page in pages), (split, query)
            assert split != "holdout" or [page.status_code for page in pages] == [403, 403]
    more = [f"?by={field}" for field in ("id", "family", "domain")]
    more += [f"/export?format={form}&all_stages=1" for form in ("html", "jsonl", "csv")]
    assert not [
        each for each in more if SEALED in client.get(f"{HOME}/runs/{run}{each}").raise_for_status().text
    ]


def test_the_run_list_gives_reasons_in_words_with_packs_candidates_and_labels(farm, client):
    page = words(client.get(f"{PHYSICS}/runs", params={"label": "branch=main"}))
    assert re.search(
        r"branch=main Rejected Partial .*it failed critical criteria candidate \w{12} pack \w{12}", page
    )
    assert "critical_failed" not in page
    assert "pack spent" in words(client.get("/"))


def test_a_rollback_names_its_target_and_its_reason(farm, client):
    assert f"the revision of generation 0 . Reason: {ROLLBACK_REASON}" in words(
        client.get(f"{PHYSICS}/pointer")
    )
    assert farm.gate.get(f"{PHYSICS_API}/pointer/history").json()["items"][0]["reason"] == ROLLBACK_REASON


def test_knowledge_says_what_became_of_each_proposal(client):
    badges = re.findall(
        r'</bdi></b> <span class="badge[^>]*>([^<]*)', client.get(f"{PHYSICS}/knowledge").text
    )
    assert badges == ["Promoted", "Not tested", "Cancelled, with no verdict"]


def test_a_rejudges_changes_lead_to_their_episodes(client, page_of):
    total, address = links(page_of("rejudged"), "/changes")[0]
    marks = links(client.get(address), "case=")
    assert total == f"All {len(marks)} changes"
    assert "Good enough." in client.get(marks[-1][1]).text


def test_a_run_that_reused_replies_links_to_their_source(farm, page_of):
    assert links(page_of("reused"), farm.physics["bench"])


def test_the_first_releases_runs_lead_to_their_episodes_too(workspace):
    with tarfile.open(STORES / "0.1.0.tar.xz") as archive:
        archive.extractall(workspace.folder, filter="data")
    client = visitor(workspace.serve(working=False))
    pages = crawl(client)
    assert {page.status_code for page in pages.values()} == {200}
    figures = {each for page in pages.values() for each in links(page, "confirmation=1") if each[0].isdigit()}
    ((number, address),) = figures
    assert counted(client, address) == int(number)
