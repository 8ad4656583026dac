"""What a rejudge says about the marks that changed."""

from evalfarm_core.api.base import Document
from evalfarm_core.model.cases import Split


class ChangedMark(Document):
    case_id: str
    family: str
    repeat: int
    arm: str
    criterion_id: str
    passed: bool
    """Now. The earlier mark was the opposite."""
    rationale: str
    earlier_rationale: str


class CriterionChanges(Document):
    id: str
    to_pass: int
    to_fail: int


class SplitChanges(Document):
    compared: int
    """Marks that both runs gave: the same criterion's id, in an episode that both judged."""
    to_pass: int
    to_fail: int
    earlier_scores: dict[str, float | None]
    """By arm."""
    criteria: list[CriterionChanges]
    """The 20 that changed most."""
    first: list[ChangedMark]
    """The first 20. The route `changes` lists them all."""

    @property
    def sentence(self) -> str:
        if not self.compared:
            return "No mark can be compared with an earlier one."
        changed = f"{self.to_pass + self.to_fail:,} of {self.compared:,} marks changed"
        moves = f": {self.to_pass:,} to a pass, {self.to_fail:,} to a fail" if self.criteria else ""
        return f"{changed}{moves}."


class RejudgmentDocument(Document):
    run: str
    """The run whose replies were graded again."""
    splits: dict[Split, SplitChanges]
