"""The filters of a list of runs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import get_args

from evalfarm_core.api.labels import parse_labels
from evalfarm_core.api.runs import Kind, Status
from evalfarm_core.errors import BadInput, did_you_mean
from evalfarm_core.io.escape import one_line
from evalfarm_gate.runs.catalog.summary import RunSummary

STATUSES: tuple[str, ...] = (*get_args(Status), "damaged")
KINDS: tuple[str, ...] = get_args(Kind)


@dataclass(frozen=True)
class RunFilter:
    """A run must have every label, and one of the statuses and kinds if any is given."""

    labels: Mapping[str, str] = field(default_factory=dict)
    statuses: Collection[str] = ()
    kinds: Collection[str] = ()

    def matches(self, run: RunSummary) -> bool:
        return (
            self.labels.items() <= run.labels.items()
            and (not self.statuses or run.status in self.statuses)
            and (not self.kinds or run.kind in self.kinds)
        )

    def query(self) -> dict[str, list[str]]:
        """The filter as query parameters again, for links that keep it."""
        labels = [f"{key}={value}" for key, value in self.labels.items()]
        return {"label": labels, "status": list(self.statuses), "kind": list(self.kinds)}


def parse_filter(label: Iterable[str], status: Collection[str], kind: Collection[str]) -> RunFilter:
    """A form sends its blank fields too, so an empty value is no filter."""
    return RunFilter(
        parse_labels(filter(None, label)), _known("status", status, STATUSES), _known("kind", kind, KINDS)
    )


def _known(name: str, given: Collection[str], known: tuple[str, ...]) -> list[str]:
    for value in given:
        if value and value not in known:
            raise BadInput(
                f'No run has the {name} "{one_line(value[:80])}".{did_you_mean(value, known)} '
                f"Choose from {', '.join(known)}."
            )
    return list(filter(None, given))
