"""Routes for tokens. An admin sees and changes only those within its own projects."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Request
from pydantic import Field, StringConstraints

from evalfarm_core.api.base import Document, Page
from evalfarm_core.records import Record
from evalfarm_gate.api.paging import Paging
from evalfarm_gate.auth.access import caller_of, tokens_of
from evalfarm_gate.auth.tokens import Caller, Scope, Token
from evalfarm_storage.store import PROJECT_NAME

router = APIRouter(prefix="/v1/tokens", tags=["tokens"])

_Project = Annotated[str, StringConstraints(pattern=rf"^(\*|{PROJECT_NAME})$")]


class TokenRequest(Record):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9@._-]{0,62}$")]
    scopes: Annotated[tuple[Scope, ...], Field(min_length=1, max_length=5)]
    projects: Annotated[tuple[_Project, ...], Field(min_length=1, max_length=100)] = ("default",)
    """ "*" stands for every project."""


class TokenDocument(Document):
    id: str
    name: str
    scopes: list[Scope]
    projects: list[str]
    created_by: str
    created_at: datetime
    revoked_by: str | None
    revoked_at: datetime | None


class NewToken(TokenDocument):
    token: str
    """Shown this once."""


async def _admin(request: Request) -> Caller:
    caller = caller_of(request)
    caller.require("admin")
    return caller


_Admin = Annotated[Caller, Depends(_admin)]


@router.post("", status_code=201)
def create_token(request: Request, admin: _Admin, wanted: TokenRequest) -> NewToken:
    token, secret = tokens_of(request).create(admin, wanted.name, wanted.scopes, wanted.projects)
    return NewToken(**token.model_dump(), token=secret)


@router.get("")
def list_tokens(request: Request, admin: _Admin, paging: Paging) -> Page[TokenDocument]:
    """Newest first."""
    mine = [token for token in reversed(tokens_of(request).all()) if admin.belongs_to(token.projects)]
    return paging.page(mine, lambda token: token.id, _document)


@router.delete("/{token}")
def revoke_token(request: Request, admin: _Admin, token: str) -> TokenDocument:
    return _document(tokens_of(request).revoke(admin, token))


def _document(token: Token) -> TokenDocument:
    return TokenDocument(**token.model_dump())
