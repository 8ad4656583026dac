"""Routes for checking a run's judge against people. Neither stores anything, or reads a holdout."""

from typing import Annotated

from fastapi import APIRouter, Query

from evalfarm_core.api.labelling import MAX_SAMPLE, CorrectionDocument, SampleDocument, SheetLabels
from evalfarm_gate.auth.access import PROJECT_PREFIX, Reader
from evalfarm_gate.labelling.correction import correct
from evalfarm_gate.labelling.sample import sample
from evalfarm_gate.runs.state import load_run

router = APIRouter(prefix=PROJECT_PREFIX + "/runs/{run}", tags=["labelling"])


@router.get("/sample")
def sample_run(
    access: Reader,
    run: str,
    count: Annotated[int, Query(ge=1, le=MAX_SAMPLE)] = 100,
    skip: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> SampleDocument:
    """Random draws of the run, as shuffled rows for people to label. `skip` continues a sample."""
    return sample(load_run(access.project, run), count, skip)


@router.post("/calibration")
def calibrate_run(access: Reader, run: str, request: SheetLabels) -> CorrectionDocument:
    """The judge's error on each arm, and the gain corrected by people's labels of a sample."""
    return correct(load_run(access.project, run), request.labels)
