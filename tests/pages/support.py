import html
import re

import httpx

from evalfarm_gate.auth.tickets import sign_in_url
from tests.support.workspace import ADMIN_TOKEN

HOME = "/projects/default"
API = "/v1/projects/default"
SEALED = "sealedword"
HOSTILE = (
    "=1+1</title></text></pre>\"'><script>alert(1)</script><img src=/planted> {{7*7}} é\x00\x1b[31m\u202e."
)
SHOWN = HOSTILE.replace("\x00\x1b", r"\x00\x1b").replace("\u202e", r"\u202e")


def visitor(gate, token=ADMIN_TOKEN):
    """A client that asks as a browser does, signed in by a link unless the token is None."""
    client = httpx.Client(base_url=gate.url, headers={"accept": "text/html"}, trust_env=False, verify=False)
    if token:
        assert client.get(sign_in_url(gate.url, token)).status_code == 303
    return client


def words(page):
    """A page's text, without its markup."""
    body = re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", page.text)
    return " ".join(html.unescape(body).split())


def crawl(client):
    """The pages and downloads that the front page leads to, by address. Of those that differ only in the
    values of their filters, it follows one."""
    found, kinds, waiting = {}, set(), [client.base_url.join("/")]
    while waiting:
        address = waiting.pop(0).copy_with(fragment=None)
        kind = address.path, *sorted(address.params), address.params.get("format")
        if kind in kinds:
            continue
        kinds.add(kind)
        page = found[address] = client.get(address)
        links = re.findall(r'<a [^>]*href="([^"#][^"]*)"', page.text) if "export" not in address.path else []
        waiting += [address.join(html.unescape(link)) for link in links]
    return found
