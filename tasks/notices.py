"""What is told of a run to those who did not start it: how it stopped, and what it leaves for them to decide."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rowloom.errors import RowloomError
from rowloom.tasks import journal
from rowloom.tasks.contracts import ChangeError
from rowloom.tasks.intake import NEW
from rowloom.tasks.refusals import HeldError
from rowloom.tasks.releases.publishing import objection
from rowloom.tasks.run import Run
from rowloom.tasks.state import KILLED
from rowloom.tasks.webhook import Webhook

_ACCEPT = "run once with --accept-changes, or run the on-demand deployment with accept_changes."


def explain(error: BaseException) -> str:
    if isinstance(error, ChangeError):
        return f"{error}\nIf that is as it should be, {_ACCEPT}"
    if isinstance(error, HeldError):
        return f"{error}\nOnce the cause is mended, `rowloom clear` lifts the refusal."
    return str(error) if isinstance(error, RowloomError) else f"It was stopped ({type(error).__name__})."


@contextmanager
def of_failure(webhook: Webhook) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        webhook.send(journal.status_of(error), explain(error))
        raise


@contextmanager
def of_news(webhook: Webhook, run: Run) -> Iterator[None]:
    """A kill is told first, as this run may go the same way."""
    webhook.pipeline, webhook.run, state = run.pipeline.name, run.id, run.pipeline.state

    def tell_once(event: str, lines: dict[str, str], *advice: str) -> None:
        """`lines` are by subject. What the receiver does not take is sent again by the next run."""
        known = [subject for subject in state.told.get(event, ()) if subject in lines]
        news = [line for subject, line in lines.items() if subject not in known]
        if news and webhook.send(event, "\n".join([*news, *advice])):
            known = list(lines)
        if known != state.told.get(event, []):
            state.told[event] = known
            with suppress(OSError):
                run.pipeline.save()

    killed = [each for each in state.runs if each.status == KILLED]
    tell_once(KILLED, {each.id: f"The run of {each.started_at:%Y-%m-%d %H:%M} UTC never ended." for each in killed})
    yield
    tell_once("waiting", {each.id: journal.waits(run, each) for each in state.challengers if objection(run, each)})
    new = [name for name, why in (state.last.left_out if state.last else {}).items() if why == NEW]
    tell_once("left out", {name: f"New in the source, and left out: {name}." for name in new}, f"To use it, {_ACCEPT}")
