"""The pages in a real browser, with scripts allowed, so that any that slipped in would run."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from evalfarm_gate.auth.tickets import sign_in_url
from evalfarm_simulator import Reply
from tests.pages.physics import LONG_NAME, PHYSICS
from tests.pages.support import API, HOME, SHOWN
from tests.support.packs import make_cases
from tests.support.servers import require
from tests.support.workspace import ADMIN_TOKEN

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_LOWEST_CONTRAST = """() => {
  const light = colour => {
    const linear = v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4;
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => linear(v / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = node => {
    const colour = getComputedStyle(node).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
  };
  const written = node => [...node.childNodes].some(child => child.nodeType === 3 && child.data.trim());
  return Math.min(...[...document.body.querySelectorAll(":not(title)")].filter(written).map(node => {
    const style = getComputedStyle(node);
    const ratio = light(node instanceof SVGElement ? style.fill : style.color) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  }));
}"""
_LEFT_EDGE = """(element, text) => {
  const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = document.createRange();
  while (!nodes.nextNode().data.includes(text));
  const start = nodes.currentNode.data.indexOf(text);
  range.setStart(nodes.currentNode, start);
  range.setEnd(nodes.currentNode, start + text.length);
  return range.getBoundingClientRect().left;
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def page(browser, farm):
    """Any request that leaves the gate, dialog, or breach of the content policy fails the test."""
    context, trouble = browser.new_context(base_url=farm.gate.url), []
    page = context.new_page()
    ours = re.compile(rf"{re.escape(farm.gate.url)}/(sign-|projects|$)|file:.*/run\.html$|data:")
    context.on("request", lambda request: ours.match(request.url) or trouble.append(request.url))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Security Policy" in message.text and trouble.append(message.text))
    yield page
    context.close()
    assert trouble == []


def test_a_person_signs_in_reads_a_verdict_and_its_flipped_replies_and_signs_out(page, farm):
    page.goto("/")
    page.get_by_label("Token").fill(ADMIN_TOKEN)
    page.keyboard.press("Enter")
    page.get_by_role("link", name=farm.runs["rejected"]).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Rejected")
    assert [page.locator(f".plot .{side}").count() for side in ("loss", "tie", "win")] == [1, 1, 10]
    page.get_by_role("link", name="11 flipped").click()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_role("article")).to_have_count(1)
    left, right = (reply.bounding_box() for reply in page.locator(".by-actor").all())
    assert (left["y"], left["x"] + left["width"] < right["x"]) == (right["y"], True)
    page.locator(".switch summary").click()
    page.get_by_label("Another project's name").fill("other")
    page.keyboard.press("Enter")
    expect(page).to_have_title("Runs of other · evalfarm")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading")).to_have_text("Sign in")


@pytest.mark.parametrize("width", [1280, 375])
def test_a_rejection_is_explained_and_the_address_shows_a_colleague_the_same(page, farm, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(sign_in_url(farm.gate.url, ADMIN_TOKEN, path=f"{PHYSICS}/runs/{farm.physics['detailed']}"))
    expect(page.locator(".outcome")).to_contain_text("it failed critical criteria")
    assert sorted(page.locator(".plot .family").all_inner_texts()) == [f"{LONG_NAME}{n}" for n in range(8)]

    page.get_by_role("link", name="Critical criteria: failed in 4 of 16").click()
    expect(page.get_by_role("article").first).to_contain_text("critical failure")
    page.get_by_label("Criterion").select_option("no-question")
    page.get_by_label("Family").fill(f"{LONG_NAME}1")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("status")).to_contain_text("2 episodes")

    page.goto(page.url)
    expect(page.get_by_label("Outcome")).to_have_value("critical")
    expect(page.get_by_role("article")).to_have_count(2)
    expect(page.locator(".picked").first).to_contain_text(re.compile(r"no-question.*Pass.*Fail", re.DOTALL))


def test_code_in_an_arabic_reply_runs_left_to_right_and_columns_line_up(page, farm):
    path = f"{PHYSICS}/runs/{farm.physics['detailed']}/validation/episodes?flag=cut_off"
    page.goto(sign_in_url(farm.gate.url, ADMIN_TOKEN, path=path))
    reply = page.locator(".by-actor .text").last

    def left(text):
        return reply.evaluate(_LEFT_EDGE, text)

    assert left("جرّب") > left("الحلقة")
    assert left("for") < left("--i") < left("{")
    assert left("3/5") == pytest.approx(left("1/5"), abs=1)


def test_an_operator_follows_an_outage_from_the_page_and_ends_it_with_its_command(browser, workspace):
    workspace.configure("[run]\nretry_seconds = 0.5\n")
    workspace.init()
    cases = make_cases("train")
    spent = Reply.error(429, "insufficient_quota", "You exceeded your current quota.")
    workspace.simulator.behaviour.intercept = lambda call: spent if call.role == "judge" else None
    run = workspace.json("teaching-bench", "--cases", workspace.pack(cases), "--detach")["id"]
    gate = workspace.serve(working=False)
    with browser.new_context(viewport={"width": 375, "height": 700}) as context:
        page = context.new_page()
        page.goto(sign_in_url(gate.url, ADMIN_TOKEN))
        page.goto(f"{gate.url}{HOME}/runs/{run}#spend")
        # A reload closes whatever is open, so a page that reloads has nothing that opens in place.
        assert page.locator("details").count() == 0
        with page.expect_event("load"):
            workspace.json("runs", "resume", run, exit=5)
        expect(page.get_by_role("heading", level=1)).to_have_text("Paused", timeout=20_000)
        expect(page.locator(".outcome")).to_contain_text("quota")

        page.locator(".switch").click()
        expect(page.get_by_label("Another project's name")).to_be_visible()
        assert page.locator("meta[http-equiv=refresh]").count() == 0
        command = page.locator(".command").last.inner_text()
        page.locator(".switch summary").click()
        page.get_by_role("link", name="Episodes so far").click()
        expect(page.get_by_role("article").first).to_contain_text("Turn 2: Actor")

        workspace.simulator.behaviour.intercept = None
        assert workspace.run(*command.split()[1:]).code == 0
        page.goto(f"{gate.url}{HOME}/runs/{run}")
        expect(page.get_by_role("heading", level=1)).to_have_text("Completed")


def test_hostile_text_stays_text_on_the_pages_and_in_the_export(page, farm, tmp_path):
    run = f"{HOME}/runs/{farm.runs['hostile']}"
    page.goto(sign_in_url(farm.gate.url, ADMIN_TOKEN, path=run))
    assert page.url == farm.gate.url + run
    assert SHOWN in page.locator(".diff").inner_text()
    with page.expect_download() as download:
        page.get_by_role("link", name="HTML").click()
    download.value.save_as(tmp_path / "run.html")
    page.locator(".plot .family a").click()
    expect(page.get_by_role("article").get_by_role("heading", level=2)).to_have_text(SHOWN)
    assert page.locator("script, img").count() == 0
    page.goto((tmp_path / "run.html").as_uri())
    page.locator(".draws summary").click()
    expect(page.locator(".by-actor .text").first).to_have_text(SHOWN)
    assert page.locator("script, img, a:not([href^='#'])").count() == 0


def test_an_export_filters_to_flipped_criteria_without_a_script(page, farm, tmp_path):
    exported = farm.gate.get(f"{API}/runs/{farm.runs['rejected']}/export?format=html")
    (tmp_path / "run.html").write_bytes(exported.content)
    page.goto((tmp_path / "run.html").as_uri())
    expect(page.locator(".draws > details:visible")).to_have_count(12)
    page.get_by_label("flipped criterion").check()
    expect(page.locator(".draws > details:visible")).to_have_count(11)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pages_fit_a_phone_and_their_text_has_enough_contrast(page, farm, scheme):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme=scheme)
    page.goto(sign_in_url(farm.gate.url, ADMIN_TOKEN))
    runs = [f"runs/{run}?refresh=0" for run in farm.runs.values()]
    replies = f"runs/{farm.runs['rejected']}/validation/episodes"
    newer = [f"runs/{farm.physics[name]}" for name in ("rejudged", "search", "tried", "early")]
    newer += [
        f"runs/{farm.physics['detailed']}{more}" for more in ("?by=domain", "/validation/episodes?text=a")
    ]
    paths = [f"{HOME}/{path}" for path in ("runs", "pointer", "holdouts", "knowledge", replies, *runs)]
    for path in [*paths, *(f"{PHYSICS}/{path}" for path in ("runs", "pointer", "trend", *newer))]:
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.evaluate(_LOWEST_CONTRAST) >= 4.5, path
