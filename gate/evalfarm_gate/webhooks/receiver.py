"""Where events go, and their signatures, as the Standard Webhooks specification has them."""

from __future__ import annotations

import base64
import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from evalfarm_core.errors import BadInput
from evalfarm_core.settings.schema import NotifySettings

_SHORTEST_KEY = 24


@dataclass(frozen=True)
class Receiver:
    url: str = field(repr=False)
    """Many receivers put a secret in their address, so it is never logged."""
    keys: tuple[bytes, ...] = field(repr=False)

    def headers(self, event_id: str, body: bytes, now: float) -> dict[str, str]:
        signed = f"{event_id}.{int(now)}.".encode() + body
        signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in self.keys)
        return {
            "content-type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now)),
            "webhook-signature": " ".join(f"v1,{each}" for each in signatures),
        }


def receiver_of(notify: NotifySettings, environment: Mapping[str, str]) -> Receiver:
    url = environment.get(notify.url_env, "").strip()
    if not _is_address(url):
        raise BadInput(
            f"{notify.url_env}, which url_env under [notify] names, must be set to the receiver's address, "
            "such as https://example.com/hook.",
            code="bad_settings",
        )
    keys = tuple(map(_key, environment.get(notify.secret_env, "").split()))
    if not keys or min(map(len, keys)) < _SHORTEST_KEY:
        raise BadInput(
            f"{notify.secret_env}, which secret_env under [notify] names, must be set to whsec_ and then at "
            f"least {_SHORTEST_KEY} bytes in base64. `echo whsec_$(openssl rand -base64 32)` makes one.",
            code="bad_settings",
        )
    return Receiver(url, keys)


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _key(secret: str) -> bytes:
    digits = secret.removeprefix("whsec_").rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return b""
