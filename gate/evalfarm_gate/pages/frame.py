"""What every page of a project has around it: who is looking, where else they may go, and a pager."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import Depends, Query, Request
from starlette.responses import HTMLResponse

from evalfarm_gate.auth.access import Reader, caller_of, farm_of, tokens_of
from evalfarm_gate.auth.tokens import ALL_PROJECTS
from evalfarm_gate.pages.links import Links
from evalfarm_gate.pages.rendering import page
from evalfarm_gate.project.names import project_names

PageNumber = Annotated[int, Query(ge=1, le=10**9)]


@dataclass(frozen=True)
class Pager:
    total: int
    size: int
    wanted: int
    query: Mapping[str, str] | Mapping[str, list[str]]
    """The filters, which the links to other pages keep."""

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def number(self) -> int:
        return min(self.wanted, self.last)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)

    def link(self, number: int) -> str:
        return "?" + urlencode({**self.query, "page": number}, doseq=True)


class Frame:
    def __init__(self, request: Request, access: Reader) -> None:
        self.project = access.project
        self._request, self._caller = request, access.caller

    def page(self, template: str, at: Links | None = None, **values: Any) -> HTMLResponse:
        return page(
            template,
            at=at or Links(self.project.name, values.get("run")),
            project=self.project.name,
            home=f"/projects/{self.project.name}",
            projects=sorted({self.project.name, *projects_of(self._request)}),
            any_project=ALL_PROJECTS in self._caller.projects,
            visitor=self._caller.name,
            **values,
        )


Framed = Annotated[Frame, Depends()]


def projects_of(request: Request) -> list[str]:
    """The caller's projects, the default first. A project with no run and no token is not listed."""
    own = caller_of(request).projects
    if ALL_PROJECTS not in own:
        return list(own)
    named = {name for token in tokens_of(request).all() for name in token.projects} - {ALL_PROJECTS}
    farm = farm_of(request)
    return [farm.settings().farm.project, *sorted(named.union(project_names(farm)))]
