"""Sign-in tickets: signed, expiring proof that someone held a token. They are good only for reading pages.

A link or a cookie carries a ticket and never the token, since links end up in histories and logs, and a
browser sends a cookie to every port of its host. A ticket is signed with the token's hash. So anyone who has
the token can make one without asking the gate, it outlasts a restart, and it dies when the token is revoked.
The format is fixed, because the `view` command of every release makes tickets for a remote gate.
"""

from __future__ import annotations

import hmac
import re
import time
from typing import Literal
from urllib.parse import urlencode

from evalfarm_core.records import Digest
from evalfarm_gate.auth.tokens import Caller, Tokens, hash_of

SIGN_IN_PATH = "/sign-in"
SIGN_OUT_PATH = "/sign-out"
LINK_SECONDS = 3600

Use = Literal["link", "cookie"]

_TICKET = re.compile(r"([0-9]{1,12})\.[0-9a-f]{32}")


def sign_in_url(base_url: str, token: str, *, path: str = "/", seconds: float = LINK_SECONDS) -> str:
    """An address that signs a browser in with the token's rights to read, and then opens `path`."""
    query = {"ticket": ticket(hash_of(token), "link", time.time() + seconds)}
    if path != "/":
        query["next"] = path
    return f"{base_url.rstrip('/')}{SIGN_IN_PATH}?{urlencode(query, safe='/')}"


def ticket(token_hash: Digest, use: Use, expires: float) -> str:
    signature = hmac.digest(token_hash.encode(), f"ticket/1 {use} {int(expires)}".encode(), "sha256")
    return f"{int(expires)}.{signature[:16].hex()}"


def redeem(tokens: Tokens, given: str, use: Use, now: float) -> tuple[Digest, Caller] | None:
    """The hash and the rights of the live token behind a ticket that has not expired."""
    match = _TICKET.fullmatch(given)
    if match is None or (expires := int(match[1])) < now:
        return None
    return tokens.find(lambda token_hash: hmac.compare_digest(given, ticket(token_hash, use, expires)))
