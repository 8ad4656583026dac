"""Where a page's figures lead, and how it prints the commands in the gate's sentences."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlencode

from markupsafe import Markup

from evalfarm_core.api.runs import CriterionReport, RuleDocument, RunDocument
from evalfarm_core.io.escape import printable
from evalfarm_core.model.cases import Split
from evalfarm_gate.pages.commands import with_whole_commands
from evalfarm_gate.project.context import ID_PATTERN

_RUN_ID = re.compile(f"({ID_PATTERN.strip('^$')})")
_MOST_CRITERIA = 50
_OWN_FILE = re.compile(r"\b(PACK|FILE)\b")


@dataclass(frozen=True)
class Links:
    """An address is None where there is nothing to open: in an export, once pruned, and behind the seal."""

    project: str | None
    run: RunDocument | None = None
    offline: bool = False
    live: bool = False
    """The page reloads itself, so nothing on it may be opened in place."""
    opened: str = ""
    """The id of the collapsed section that the reader asked to open."""
    whole_commands: Mapping[str, str] = field(default_factory=dict)
    """For a command that a sentence only outlines, the form that can be run."""

    @property
    def home(self) -> str:
        return f"/projects/{self.project}"

    def run_page(self, run: str) -> str | None:
        return None if self.offline or not self.project else f"{self.home}/runs/{run}"

    def episodes(self, split: Split, **filters: object) -> str | None:
        return self._detail(split, "episodes", filters)

    def scored(self, split: Split, **filters: object) -> str | None:
        """The episodes behind a score, without those that only tested a family in doubt."""
        found = self.run.splits.get(split) if self.run else None
        return self.episodes(split, **filters, scored=1 if found and found.unscored_episodes else None)

    def gain(self, split: Split) -> str | None:
        """The pairs that make up the mean gain, or all of them if every family tied."""
        found = self.run.splits.get(split) if self.run else None
        return self.scored(split, flipped=1 if found and (found.wins or found.losses) else None)

    def families(self, split: Split, **filters: object) -> str | None:
        return self._detail(split, "families", filters)

    def changes(self, split: Split, **filters: object) -> str | None:
        return self._detail(split, "changes", filters)

    def criterion(self, split: Split, row: CriterionReport) -> str:
        """The value of the filter for a row of the split's criteria."""
        rows = self.run.splits[split].criteria if self.run else []
        # A report lists only so many criteria, so a full list may hide others with the same id.
        alone = sum(each.id == row.id for each in rows) == 1 and len(rows) < _MOST_CRITERIA
        return row.id if alone or not row.description else f"{row.id}: {row.description}"

    def rule(self, split: Split, rule: RuleDocument) -> str | None:
        """What is behind the figure that a rule found."""
        found = self.run.splits[split] if self.run else None
        if found is None or rule.reason == "model_changed":
            return None
        if rule.reason == "family_regression" and found.losses == 1 and found.worst_families:
            return self.episodes(split, family=found.worst_families[0].family)
        return {
            "missing_evidence": self.episodes(split, outcome="missing" if found.missing else None),
            "default_cap": self.episodes(split, flag="default_cap"),
            "critical_failed": self.scored(
                split, outcome="critical", arm=None if rule.passed else "candidate"
            ),
            "family_regression": self.families(split, result="lost" if found.losses else None),
            "too_few_families": self.families(split),
            "gain_uncertain": self.families(split),
            "gain_too_small": self.gain(split),
            "may_be_worse": self.gain(split),
        }.get(rule.reason, self.episodes(split, arm="candidate"))

    def say(self, sentence: str) -> Markup:
        """One of the gate's sentences, with whole commands, backticks as code, and runs linked."""
        parts = with_whole_commands(printable(sentence), self.project, self.whole_commands).split("`")
        return Markup().join(
            _code(part) if odd % 2 else self._with_runs(part) for odd, part in enumerate(parts)
        )

    def _with_runs(self, text: str) -> Markup:
        def linked(run: str) -> str:
            address = self.run_page(run)
            return Markup('<a class="mono" href="%s">%s</a>') % (address, run) if address else run

        return Markup().join(
            linked(part) if odd % 2 else part for odd, part in enumerate(_RUN_ID.split(text))
        )

    def _detail(self, split: Split, page: str, filters: Mapping[str, object]) -> str | None:
        run = self.run
        if run is None or self.offline or run.pruned_at:
            return None
        if run.splits[split].sealed if split in run.splits else split == "holdout":
            return None
        query = urlencode({name: value for name, value in filters.items() if value is not None})
        return f"{self.home}/runs/{run.id}/{split}/{page}" + (f"?{query}" if query else "")


def _code(text: str) -> Markup:
    if not text.startswith("evalfarm "):
        return Markup("<code>%s</code>") % text
    parts = enumerate(_OWN_FILE.split(text))
    inside = Markup().join(Markup("<var>%s</var>") % part if odd % 2 else part for odd, part in parts)
    return Markup('<code class="command">%s</code>') % inside
