"""Who is calling, and what that lets a route do."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request
from fastapi.security import HTTPBearer

from evalfarm_gate.auth.tokens import Caller, Scope, Tokens
from evalfarm_gate.project.context import Farm, Project
from evalfarm_storage.store import PROJECT_NAME

PROJECT_PATTERN = f"^{PROJECT_NAME}$"
PROJECT_PREFIX = "/v1/projects/{project}"

bearer = HTTPBearer(auto_error=False)
"""Only describes the scheme in OpenAPI. `AuthMiddleware` has checked the token before any route is chosen."""


@dataclass(frozen=True)
class Access:
    caller: Caller
    project: Project


def farm_of(request: Request) -> Farm:
    farm: Farm = request.app.state.farm
    return farm


def tokens_of(request: Request) -> Tokens:
    tokens: Tokens = request.app.state.tokens
    return tokens


def caller_of(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


def needs(*any_of: Scope) -> Callable[..., Awaitable[Access]]:
    async def access(request: Request, project: Annotated[str, Path(pattern=PROJECT_PATTERN)]) -> Access:
        caller = caller_of(request)
        caller.require(*any_of, project=project)
        return Access(caller, farm_of(request).project(project))

    return access


Reader = Annotated[Access, Depends(needs("read"))]
Runner = Annotated[Access, Depends(needs("run"))]
Admin = Annotated[Access, Depends(needs("admin"))]
Application = Annotated[Access, Depends(needs("app"))]
