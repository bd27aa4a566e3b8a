"""What an operator does to a pipeline. None of it reads the source or needs Prefect."""

from collections.abc import Sequence

from rowloom.tasks import journal
from rowloom.tasks.journal import Summary
from rowloom.tasks.releases import erasure, promotion, publishing, registry, retention
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition


def promote(run: Run, tables: Sequence[str] = ()) -> Summary:
    return _switch(run, promotion.promoted(run, tables=tables), "promoted", "Promoted")


def rollback(run: Run) -> Summary:
    return _switch(run, promotion.previous(run), "rolled back", "Rolled back")


def prune(run: Run) -> Summary:
    gone = retention.prune(run)
    registry.update_registry(run)
    text = f"Snapshots deleted: {len(gone)}. Kept: {len(run.pipeline.state.snapshots)}."
    return journal.conclude(run, "pruned", [text])


def erase(run: Run, table: str, ids: Sequence[str] = ()) -> Summary:
    tables = erasure.erase(run, table, ids=ids)
    registry.update_registry(run)
    text = (
        f"The models of {', '.join(tables)} are deleted. The next run refits them, and no rollback goes back past it."
    )
    return journal.conclude(run, "erased", [text])


def _switch(run: Run, editions: list[Edition], status: str, words: str) -> Summary:
    publishing.publish(run, editions=editions)
    registry.update_registry(run)
    return journal.conclude(run, status, [f"{words}: {run.destination.latest} is now {run.pipeline.state.latest}."])
