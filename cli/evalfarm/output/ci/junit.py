"""A run as JUnit XML: a suite for each split, and a test for each rule."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalfarm_core.api import phrases
from evalfarm_core.api.reasons import INVALIDATING
from evalfarm_core.api.runs import RunDocument, SplitDocument
from evalfarm_core.errors import EvalfarmError
from evalfarm_core.io.escape import printable


def junit_of_run(run: RunDocument) -> str:
    root = _element(None, "testsuites", name=f"evalfarm {run.kind}")
    suite = _element(root, "testsuite", name="run")
    properties = _element(suite, "properties")
    for name in (
        "id",
        "status",
        "evidence",
        "execution",
        "human_learning",
        "policy",
        "goal",
        "incumbent",
        "candidate",
    ):
        _element(properties, "property", name=name, value=str(getattr(run, name) or ""))
    case = _element(suite, "testcase", classname="evalfarm.run", name=run.kind + " (partial)" * run.partial)
    account = "\n".join((phrases.outcome(run), *run.notes, run.measures))
    if run.status == "running" and not run.error:
        _element(case, "skipped", message=f"Run {run.id} has not ended, so there is no verdict yet.")
    elif run.exit_code:
        code = run.error.code if run.error else run.status
        tag = "failure" if run.exit_code == 1 else "error"
        _element(case, tag, account, type=code, message=phrases.outcome(run))
    _element(case, "system-out", account)
    for name, split in run.splits.items():
        _split(_element(root, "testsuite", name=name), name, split)
    return _document(root)


def junit_of_error(kind: str, error: EvalfarmError) -> str:
    root = _element(None, "testsuites", name=f"evalfarm {kind}")
    case = _element(_element(root, "testsuite", name="run"), "testcase", classname="evalfarm.run", name=kind)
    _element(case, "error", error.message, type=error.code, message=error.message.partition("\n")[0])
    return _document(root)


def _split(suite: Element, name: str, split: SplitDocument) -> None:
    """GitLab shows no attribute and no suite's output, so each test repeats the figures as its own text."""
    missing = "\n".join((*phrases.shortfall(split), *map(phrases.missing_episode, split.missing_episodes)))
    worst = "\n".join(f"{each.family}: {each.delta:+.2f}" for each in split.worst_families)
    score = f"Score {split.score:.3f}." if split.score is not None else None
    summary = "\n".join(
        filter(None, (phrases.scope(split), phrases.gain(split), score, *phrases.remarks(split)))
    )
    if not split.rules:
        case = _element(suite, "testcase", classname=f"evalfarm.{name}", name="Nothing missing")
        if split.missing:
            _element(case, "error", missing, type="missing_evidence", message=f"{split.missing:,} missing")
        _element(case, "system-out", summary)
    for rule in split.rules:
        case = _element(suite, "testcase", classname=f"evalfarm.{name}", name=rule.title)
        message = f"{rule.figure}; needs {rule.threshold}"
        if rule.passed is None:
            _element(case, "skipped", message=message)
        elif rule.reason in INVALIDATING and not rule.passed:
            _element(case, "error", f"{message}\n{missing}".strip(), type=rule.reason, message=message)
        elif not rule.passed:
            _element(
                case, "failure", f"{message}\n{summary}\n{worst}".strip(), type=rule.reason, message=message
            )
        _element(case, "system-out", f"{message}\n{summary}")
    _element(suite, "system-out", summary)


def _element(parent: Element | None, tag: str, text: str = "", **attributes: str) -> Element:
    safe = {name: printable(value) for name, value in attributes.items()}
    element = Element(tag, safe) if parent is None else SubElement(parent, tag, safe)
    element.text = printable(text) or None
    return element


def _document(root: Element) -> str:
    for group in (root, *root):
        for name, tag in {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }.items():
            group.set(name, str(sum(1 for _ in group.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
