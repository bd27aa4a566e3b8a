"""The two reports: the analysts' on a snapshot, and the operator's on the newest editions or on a refusal."""

from collections.abc import Sequence
from typing import Any, NoReturn

from rowloom.expectations.privacy.verdict import Verdict
from rowloom.expectations.report.page import render
from rowloom.tasks import files
from rowloom.tasks.refusals import HeldError
from rowloom.tasks.releases import archive
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition
from rowloom.tasks.step import step

_NOTES = {
    "empty": "Empty in the source.",
    "public": "Public reference data, copied as it is but for emails and phone numbers, which were replaced.",
}


def page(run: Run, editions: Sequence[Edition], *, operator: bool) -> str:
    dossiers = {name: dossier for name, (_, dossier) in archive.dossiers(run.pipeline, editions).items()}
    sections = [dossier.learnt.section for dossier in dossiers.values() if dossier.learnt]
    notes = {name: _NOTES[dossier.status] for name, dossier in dossiers.items() if not dossier.learnt}
    joins = [each for edition in editions for each in archive.Shelf.of(run.pipeline, edition).read().joins]
    left_out = run.pipeline.state.last.left_out if run.pipeline.state.last else {}
    return render(run.pipeline.name, sections, operator=operator, notes=notes | left_out, groups=joins)


@step("Writing the operator's report")
def report(run: Run) -> None:
    _write(run, page(run, run.pipeline.state.newest, operator=True))


@step("Reporting the refusal of {}")
def refuse(run: Run, table: str, *, verdict: Verdict, section: dict[str, Any]) -> NoReturn:
    _write(run, render(run.pipeline.name, [section], operator=True))
    raise HeldError(f"{verdict.message}\nNothing was published. The operator's report is {run.operator_report}", table)


def _write(run: Run, text: str) -> None:
    run.operator_report.parent.mkdir(exist_ok=True)
    files.replace(run.operator_report, text)
