import time

import pytest

from evalfarm_gate.auth.tickets import sign_in_url
from tests.pages.support import API, HOME, visitor, words
from tests.support.workspace import ADMIN_TOKEN


@pytest.fixture
def gate(workspace):
    return workspace.serve(working=False)


def test_a_browser_without_a_token_gets_the_form_and_a_program_gets_json(gate):
    stranger = visitor(gate, None)
    for path in ("/", f"{HOME}/runs", "/sign-in", "/nowhere"):
        page = stranger.get(path)
        assert (page.status_code, 'name="token"' in page.text) == (401, True)
        assert stranger.get(path, headers={"accept": "*/*"}).json()["error"]["code"] == "forbidden"
    assert stranger.get(f"{API}/runs").json()["error"]["code"] == "forbidden"


def test_the_form_signs_in_and_leads_back_to_the_page_that_was_asked_for(gate):
    client, wanted = visitor(gate, None), f"{HOME}/pointer?page=2"
    assert f'value="{wanted}"' in client.get(wanted).text
    answer = client.post("/sign-in", data={"token": f" {ADMIN_TOKEN}\n", "next": wanted})
    assert (answer.status_code, answer.headers["location"]) == (303, wanted)
    cookie = answer.headers["set-cookie"]
    assert cookie.startswith(f"evalfarm-{client.base_url.port}=")
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, "Secure" in cookie) == (True, True, False)
    assert client.get(wanted).status_code == 200
    client.post("/sign-out")
    assert client.get(wanted).status_code == 401


def test_the_cookie_is_secure_behind_https(gate):
    answer = visitor(gate, None).get(
        sign_in_url(gate.url, ADMIN_TOKEN), headers={"x-forwarded-proto": "https"}
    )
    assert "Secure" in answer.headers["set-cookie"]


@pytest.mark.parametrize("body", [b"token=wrong", b"", b"\xff\x00=&&", b"token=%ed%a0%80", b"x" * 20_000])
def test_a_wrong_form_is_asked_for_again(gate, body):
    answer = visitor(gate, None).post("/sign-in", content=body)
    assert (answer.status_code, "set-cookie" in answer.headers) == (401, False)
    assert "unknown or revoked" in answer.text


def test_a_form_sent_from_another_site_signs_nobody_in(gate):
    headers = {"sec-fetch-site": "cross-site"}
    assert (
        visitor(gate, None).post("/sign-in", data={"token": ADMIN_TOKEN}, headers=headers).status_code == 401
    )


@pytest.mark.parametrize(
    "elsewhere", ["//x.invalid", "https://x.invalid", "/\\x.invalid", "/projects\r\na: b"]
)
def test_signing_in_leads_only_to_the_gates_own_pages(gate, elsewhere):
    assert (
        visitor(gate, None).get(sign_in_url(gate.url, ADMIN_TOKEN, path=elsewhere)).headers["location"] == "/"
    )


def test_neither_link_nor_cookie_holds_the_token_or_opens_the_api(gate):
    link, client = sign_in_url(gate.url, ADMIN_TOKEN), visitor(gate)
    (cookie,) = client.cookies.values()
    assert ADMIN_TOKEN not in link + cookie
    assert client.post(f"{API}/pointer", json={"instructions": "Hello."}).status_code == 401
    for path in (f"{API}/runs", "/v1/tokens", "/metrics"):
        assert client.get(path).status_code == 401
    assert client.post(f"{HOME}/runs").status_code == 401
    assert client.get("/", headers={"authorization": f"Bearer {cookie}"}).status_code == 401
    assert visitor(gate, None).get("/sign-in", params={"ticket": cookie}).status_code == 401


def test_a_link_lasts_an_hour_and_a_cookie_twelve(workspace):
    now = [time.time()]
    gate = workspace.serve(working=False, clock=lambda: now[0])
    link, client = sign_in_url(gate.url, ADMIN_TOKEN), visitor(gate)
    now[0] += 3700
    assert "link has expired" in visitor(gate, None).get(link).text
    assert visitor(gate, None).get(link.replace("ticket=", "ticket=9")).status_code == 401
    assert client.get("/").status_code == 200
    now[0] += 11 * 3600
    assert client.get("/").status_code == 401


def test_revoking_the_token_ends_the_sign_in(gate):
    client = visitor(gate, token := gate.token("read"))
    assert client.get("/").status_code == 200
    gate.delete(f"/v1/tokens/{token.split('_')[1]}").raise_for_status()
    assert client.get("/").status_code == 401


def test_pages_need_the_scope_and_the_project_that_the_api_does(gate):
    application = gate.token("app")
    assert "cannot read" in visitor(gate, None).post("/sign-in", data={"token": application}).text
    assert gate.get("/", headers={"authorization": f"Bearer {application}"}).status_code == 403
    client = visitor(gate, gate.token("read", projects=("algebra", "biology")))
    front = client.get("/")
    assert "Runs of algebra" in words(front)
    assert ("/projects/biology/runs" in front.text, HOME in front.text) == (True, False)
    for page in (
        "runs",
        "pointer",
        "holdouts",
        "knowledge",
        "runs/x",
        "runs/x/export",
        "runs/x/train/episodes",
    ):
        refused = client.get(f"{HOME}/{page}")
        assert (refused.status_code, "belongs only to" in words(refused)) == (403, True)
