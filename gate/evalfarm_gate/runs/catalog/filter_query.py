"""Reads the filters of a list of runs from a query, for the API and the pages."""

from typing import Annotated

from fastapi import Depends, Query

from evalfarm_gate.runs.catalog.filters import RunFilter, parse_filter

_Values = Annotated[list[str], Query(default_factory=list)]


async def _from_query(label: _Values, status: _Values, kind: _Values) -> RunFilter:
    return parse_filter(label, status, kind)


RunFilters = Annotated[RunFilter, Depends(_from_query)]
