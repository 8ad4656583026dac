"""Access tokens. Only their hashes are stored."""

import hmac
import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from evalfarm_core.errors import BadInput, Forbidden, NotFound
from evalfarm_core.records import Digest, Record, Stored, digest_of
from evalfarm_gate.project.context import Farm

Scope = Literal["read", "run", "promote", "admin", "app"]
ALL_PROJECTS = "*"
SHORTEST_ADMIN_TOKEN = 16

_REF = "tokens"
_GRANTS: dict[Scope, frozenset[Scope]] = {
    "read": frozenset({"read"}),
    "run": frozenset({"read", "run"}),
    "promote": frozenset({"read", "run", "promote"}),
    "admin": frozenset({"read", "run", "promote", "admin", "app"}),
    "app": frozenset({"app"}),
}


@dataclass(frozen=True)
class Caller:
    name: str
    """What the record shows for whatever this caller does."""
    scopes: tuple[Scope, ...] = ("admin",)
    projects: tuple[str, ...] = (ALL_PROJECTS,)

    def may(self, scope: Scope) -> bool:
        return any(scope in _GRANTS[held] for held in self.scopes)

    def belongs_to(self, projects: Collection[str]) -> bool:
        return ALL_PROJECTS in self.projects or set(projects) <= set(self.projects)

    def require(self, *any_of: Scope, project: str | None = None) -> None:
        if not any(map(self.may, any_of)):
            raise Forbidden(f'This needs a token with the scope "{any_of[0]}". Ask an admin for one.')
        if project is not None and not self.belongs_to([project]):
            raise Forbidden(
                f"This token belongs only to: {', '.join(self.projects)}. Choose one with --project, or "
                "ask an admin for another token."
            )


class Token(Record):
    id: str
    name: str
    hash: Digest
    scopes: tuple[Scope, ...]
    projects: tuple[str, ...]
    created_by: str
    created_at: datetime
    revoked_by: str | None = None
    revoked_at: datetime | None = None


class _Tokens(Stored):
    format: Literal["tokens/1"] = "tokens/1"
    tokens: tuple[Token, ...]


class Tokens:
    def __init__(self, farm: Farm, admin_token: str | None = None, admin_name: str = "admin") -> None:
        """`admin_token` is never stored, and holds for as long as the gate is given it."""
        if admin_token is not None and not (
            len(admin_token) >= SHORTEST_ADMIN_TOKEN and admin_token.isascii() and admin_token.isprintable()
        ):
            raise BadInput(
                f"EVALFARM_ADMIN_TOKEN must be at least {SHORTEST_ADMIN_TOKEN} printable ASCII characters. "
                "`openssl rand -hex 24` makes a good one.",
                code="bad_settings",
            )
        self._farm = farm
        self._admin_hash = hash_of(admin_token) if admin_token else None
        self._admin = Caller(admin_name)
        self._cached: tuple[str, dict[Digest, Caller]] | None = None

    def caller(self, secret: str) -> Caller | None:
        if not secret:
            return None
        given = hash_of(secret)
        if self._admin_hash and hmac.compare_digest(given, self._admin_hash):
            return self._admin
        return self._live().get(given)

    def find(self, matches: Callable[[Digest], bool]) -> tuple[Digest, Caller] | None:
        """The live token whose hash passes that test."""
        if self._admin_hash and matches(self._admin_hash):
            return self._admin_hash, self._admin
        return next((pair for pair in self._live().items() if matches(pair[0])), None)

    def _live(self) -> dict[Digest, Caller]:
        """The list's version is checked on every request, so a revocation holds at once on every gate."""
        store, cached = self._farm.store, self._cached
        if cached and store.ref_version(_REF) == cached[0]:
            return cached[1]
        if (held := store.read_ref(_REF, _Tokens)) is None:
            return {}
        live = {
            token.hash: Caller(f"{token.name} ({token.id})", token.scopes, token.projects)
            for token in held.value.tokens
            if not token.revoked_at
        }
        self._cached = held.version, live
        return live

    def all(self) -> tuple[Token, ...]:
        held = self._farm.store.read_ref(_REF, _Tokens)
        return held.value.tokens if held else ()

    def create(
        self, by: Caller, name: str, scopes: tuple[Scope, ...], projects: tuple[str, ...]
    ) -> tuple[Token, str]:
        """The token, and its secret, which cannot be had again."""
        if not by.belongs_to(projects):
            raise Forbidden("An admin can make tokens only for its own projects.")
        for project in set(projects) - {ALL_PROJECTS}:
            self._farm.project(project)
        token_id = secrets.token_hex(4)
        secret = f"ef_{token_id}_{secrets.token_hex(24)}"
        token = Token(
            id=token_id,
            name=name,
            hash=hash_of(secret),
            scopes=scopes,
            projects=projects,
            created_by=by.name,
            created_at=self._farm.now(),
        )
        self._farm.store.update_ref(
            _REF, _Tokens, lambda known: _Tokens(tokens=(*(known.tokens if known else ()), token))
        )
        return token, secret

    def revoke(self, by: Caller, name: str) -> Token:
        """By id, or by name if just one live token has it."""
        mine = [token for token in self.all() if by.belongs_to(token.projects)]
        found = [token for token in mine if token.id == name or (token.name == name and not token.revoked_at)]
        if len(found) != 1:
            raise NotFound(f'"{name[:80]}" does not name one token. Give an id from `evalfarm token list`.')
        if found[0].revoked_at:
            return found[0]
        revoked = found[0].model_copy(update={"revoked_by": by.name, "revoked_at": self._farm.now()})

        def replace(known: _Tokens | None) -> _Tokens:
            tokens = known.tokens if known else ()
            return _Tokens(tokens=tuple(revoked if token.id == revoked.id else token for token in tokens))

        self._farm.store.update_ref(_REF, _Tokens, replace)
        return revoked


def hash_of(secret: str) -> Digest:
    # Secrets are long and random, so a slow password hash would add nothing.
    return digest_of(secret.encode(errors="backslashreplace"))
