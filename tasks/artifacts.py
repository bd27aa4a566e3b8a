"""What Prefect's interface shows of a flow run: its summary, as an artifact and in its log."""

import textwrap
from collections.abc import Callable
from contextlib import suppress

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from rowloom.tasks import journal, notices
from rowloom.tasks.journal import Summary
from rowloom.tasks.step import without_cells

KEY = "rowloom-summary"


def with_summary(work: Callable[[], Summary], *, show: Callable[[str], None] = lambda text: None) -> Summary:
    """Do a flow's `work`, and leave how it ended, which `show` is told too."""

    def leave(status: str, text: str) -> None:
        show(text)
        get_run_logger().info(text)
        # What was published stays published, whatever has become of the server.
        with suppress(Exception):
            # Indented lines are a code block, which nothing in a table's name can close.
            create_markdown_artifact(f"## {status.capitalize()}\n\n{textwrap.indent(text, '    ')}\n", KEY, status)

    try:
        with without_cells("The run"):
            summary = work()
    except BaseException as error:
        leave(journal.status_of(error), notices.explain(error))
        raise
    leave(summary.status, summary.text)
    return summary
