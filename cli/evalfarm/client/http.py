"""The HTTP connection to a gate. It raises `EvalfarmError`s, and retries while a gate restarts."""

from __future__ import annotations

import ipaddress
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from evalfarm.client.values import as_json
from evalfarm_core.errors import (
    BadInput,
    Damaged,
    EvalfarmError,
    Forbidden,
    NotFound,
    Refused,
    TooLarge,
    Unreachable,
)

_ERRORS: dict[int, type[EvalfarmError]] = {
    400: BadInput,
    401: Forbidden,
    403: Forbidden,
    404: NotFound,
    405: BadInput,
    409: Refused,
    413: TooLarge,
    503: Unreachable,
}
_RETRY_SECONDS = 0.5
_PAGE = 200

SLOW = 3600.0
"""Seconds to allow a request whose work grows with the pack or the store."""


def segment(name: str) -> str:
    """A user's text as one part of a path."""
    if not isinstance(name, str):
        raise BadInput(f"An id is text, and this is a {type(name).__name__}. Give its `.id`.")
    if "/" in name:
        # Servers undo the escape of a slash before they choose a route.
        raise NotFound(
            f'"{name[:80]}" is not an id, since it has a slash in it. Copy the id from a `list` command.'
        )
    return quote(name, safe="", errors="backslashreplace").replace(".", "%2E") or "-"


class Connection:
    def __init__(self, url: str, token: str | None, project: str = "default", *, patience: float = 5) -> None:
        """`patience` is how many seconds a request is repeated for while the gate is out of reach."""
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host or address.userinfo:
            raise BadInput(
                "The gate's address must look like http://localhost:8700. Check --url or EVALFARM_URL."
            )
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Forbidden("The token holds characters that no token has. Check EVALFARM_TOKEN.")
        self.url, self.project, self.patience = url.rstrip("/"), project, patience
        self._http = httpx.Client(
            base_url=self.url,
            trust_env=not is_loopback(address.host),
            # Under httpx's own name, a gate would take this for the client of the first release.
            headers={"user-agent": "evalfarm", **({"authorization": f"Bearer {token}"} if token else {})},
            # Loading certificates is a tenth of a second that plain HTTP has no use for.
            verify=address.scheme == "https",
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, *, timeout: float = 60, patience: float | None = None, **query: Any) -> Any:
        """A path that does not start with `/` lies within the project."""
        params = {name: value for name, value in query.items() if value is not None}
        return self._ask("GET", path, True, patience, lambda: {"params": params, "timeout": timeout})

    def send(
        self, method: str, path: str, body: Any = None, *, repeatable: bool = True, timeout: float = 60
    ) -> Any:
        """Unless it is `repeatable`, a request is sent again only if it certainly never arrived."""
        content = b"" if body is None else as_json(body)
        options = {"content": content, "headers": {"content-type": "application/json"}, "timeout": timeout}
        return self._ask(method, path, repeatable, None, lambda: options)

    def upload(self, path: str, lines: Callable[[], Iterable[bytes]]) -> Any:
        """Streams JSON Lines."""
        headers = {"content-type": "application/jsonl"}
        return self._ask(
            "POST",
            path,
            True,
            None,
            lambda: {"content": _pieces(lines()), "headers": headers, "timeout": SLOW},
        )

    def upload_bytes(self, path: str, data: bytes) -> Any:
        options = {"content": data, "headers": {"content-type": "application/octet-stream"}, "timeout": SLOW}
        return self._ask("POST", path, True, None, lambda: options)

    def items(self, path: str, limit: int | None = None, **query: Any) -> list[Any]:
        """A paged list, whole or up to `limit`."""
        found: list[Any] = []
        cursor = None
        while limit is None or len(found) < limit:
            page = self.get(
                path, cursor=cursor, limit=min(_PAGE, limit - len(found)) if limit else _PAGE, **query
            )
            found += page["items"]
            if (cursor := page["next"]) is None:
                break
        return found

    @contextmanager
    def download(self, path: str, **query: Any) -> Iterator[Iterator[bytes]]:
        try:
            with self._http.stream("GET", self._path(path), params=query, timeout=SLOW) as response:
                if not response.is_success:
                    response.read()
                    self._read(response)
                yield response.iter_bytes()
        except httpx.HTTPError as error:
            raise self._unreachable(error) from None

    def _path(self, path: str) -> str:
        return path if path.startswith("/") else f"/v1/projects/{segment(self.project)}/{path}"

    def _ask(
        self,
        method: str,
        path: str,
        repeatable: bool,
        patience: float | None,
        options: Callable[[], Mapping[str, Any]],
    ) -> Any:
        deadline = None
        while True:
            try:
                return self._read(self._http.request(method, self._path(path), **options()))
            except httpx.HTTPError as error:
                failure = self._unreachable(error)
                safe = repeatable or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            except Unreachable as error:
                failure, safe = error, repeatable
            deadline = deadline or time.monotonic() + (self.patience if patience is None else patience)
            if not safe or time.monotonic() >= deadline:
                raise failure
            time.sleep(_RETRY_SECONDS)

    def _read(self, response: httpx.Response) -> Any:
        try:
            document = response.json()
            if response.is_success:
                return document
            code, message = str(document["error"]["code"]), str(document["error"]["message"])
        except (ValueError, KeyError, TypeError):
            raise Unreachable(
                f"{self.url} answered with HTTP {response.status_code}, but not as a gate does. "
                "Check --url or EVALFARM_URL, and that the gate is running."
            ) from None
        fallback = Damaged if code in ("damaged", "unreadable_format") else EvalfarmError
        raise _ERRORS.get(response.status_code, fallback)(message, code=code)

    def _unreachable(self, error: httpx.HTTPError) -> Unreachable:
        return Unreachable(
            f"The gate at {self.url} is out of reach ({str(error) or type(error).__name__}). "
            "Check --url or EVALFARM_URL, and that it is running."
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _pieces(lines: Iterable[bytes]) -> Iterator[bytes]:
    piece = bytearray()
    for line in lines:
        piece += line + b"\n"
        if len(piece) > 256 * 1024:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)
