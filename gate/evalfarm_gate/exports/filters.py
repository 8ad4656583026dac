"""The filters of a list of episodes. Each field is a query parameter of the page and of the route."""

from dataclasses import dataclass, fields
from typing import Annotated, Literal

from fastapi import Depends, Query

from evalfarm_core.model.results import Flag

WantedOutcome = Literal["failed", "passed", "critical", "lost", "won", "unsteady", "missing"]

_MOST_CHARACTERS = 2000


def _text(description: str) -> object:
    return Query(max_length=_MOST_CHARACTERS, description=description)


@dataclass(frozen=True)
class EpisodeFilter:
    """An episode must meet every field that is set. A form sends its blank fields too, so "" is no filter."""

    outcome: Annotated[
        WantedOutcome | Literal[""],
        Query(description="On `criterion` if that is given, and else on the rubric"),
    ] = ""
    criterion: Annotated[str, _text("An id, or `ID: DESCRIPTION` where cases word one id differently")] = ""
    arm: Annotated[str, _text("An arm's name, such as `candidate`")] = ""
    family: Annotated[str, _text("A family's name")] = ""
    case: Annotated[str, _text("A case's id")] = ""
    text: Annotated[str, _text("In a turn, a tool call, a rationale or a name, in either case")] = ""
    flag: Flag | Literal[""] = ""
    where: Annotated[str, _text("FIELD=VALUE, as `--where` takes it")] = ""
    without: Annotated[str, _text("A field for which the case has no value")] = ""
    flipped: Annotated[bool, Query(description="Only where the arms differ on a criterion")] = False
    scored: Annotated[bool, Query(description="Only those that enter the split's scores")] = False
    confirmation: Annotated[bool, Query(description="Those that confirm losses, in place of the rest")] = (
        False
    )
    stage: Annotated[int | None, Query(ge=0, description="Those of the run's stage of this number")] = None

    def query(self) -> dict[str, str]:
        """The filter as query parameters again, for links that keep it."""
        given = ((field.name, getattr(self, field.name), field.default) for field in fields(self))
        return {name: "1" if value is True else str(value) for name, value, unset in given if value != unset}


EpisodeFilters = Annotated[EpisodeFilter, Depends()]
