"""What Prefect can be asked to do to a pipeline. prefect.yaml lists the same deployments for a work pool."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from prefect import Flow, get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.schedules import Cron, Schedule
from prefect.types.entrypoint import EntrypointType

from rowloom import config as configuration
from rowloom.config import Config
from rowloom.errors import InputError
from rowloom.flows import operations
from rowloom.flows.opening import opened
from rowloom.flows.synthesis import deployed, rowloom_flow, synthesize
from rowloom.tasks import journal
from rowloom.tasks.journal import Summary
from rowloom.tasks.releases import champions
from rowloom.tasks.run import OPERATOR_SETTINGS, Request, Run, find
from rowloom.tasks.webhook import hearing_of_mistakes


@rowloom_flow
def sample(
    config: str, table: str, output: str, rows: int = 1000, seed: int | None = None, where_file: str | None = None
) -> Summary:
    """Write rows from a table's champion to `output` on the worker. They have not met the privacy gate.

    Prefect stores parameters in clear and a condition may be personal, so conditions go in `where_file`, one a line.
    """

    def work(file: Path) -> Summary:
        pipeline, path = find(file), file.parent / output
        if rows < 1 or (seed or 0) < 0:
            raise InputError("`rows` must be 1 or more, and `seed` 0 or more.")
        draw = partial(champions.sample, pipeline, table, rows, path, seed=seed)
        lines = _discreetly(draw, file.parent / where_file) if where_file else draw()
        return Summary("sampled", pipeline.state.latest, "\n".join(lines))

    return deployed(config, work)


def _discreetly(draw: Callable[..., list[str]], conditions: Path) -> list[str]:
    """Errors and warnings about conditions quote their values."""
    try:
        where = [line for line in conditions.read_text("utf-8-sig").splitlines() if line.strip()]
    except OSError as error:
        # A condition that was given in place of the file's name is not repeated.
        raise InputError(f"Cannot read the where_file: {error.strerror}.") from None
    asking = "`rowloom sample` with each as a --where says more."
    try:
        written, *doubts = draw(where=where)
    except InputError:
        raise InputError(
            f"Cannot sample that table to that file with the conditions in {conditions}. {asking}"
        ) from None
    return [written, *[f"Few real rows stand behind the conditions. {asking}"] * bool(doubts)]


@rowloom_flow
def promote(config: str, tables: list[str] | None = None) -> Summary:
    """Make the waiting challengers champions, and publish them: those of `tables`, or else all."""
    return deployed(config, partial(_operate, partial(operations.promote, tables=tables or ())))


@rowloom_flow
def prune(config: str) -> Summary:
    """Delete old snapshots and their models. The latest snapshot and the champions always stay."""
    return deployed(config, partial(_operate, operations.prune))


def _operate(operation: Callable[[Run], Summary], file: Path) -> Summary:
    with hearing_of_mistakes(file):
        settings = configuration.read(file, only={*OPERATOR_SETTINGS, "webhook"})
        config = configuration.parse(settings | {"name": find(file).name, "source": ""})
    with opened(config, file.parent, Request(queues=True)) as run:
        journal.enter_flow(run, flow_run.get_id())
        return operation(run)


class Deployment(NamedTuple):
    flow: Flow[..., Summary]
    parameters: dict[str, Any]
    cron: str | None = None


DEPLOYMENTS = {
    "nightly": Deployment(synthesize, {"scheduled": True}, "0 2 * * *"),
    "on-demand": Deployment(synthesize, {}),
    "contest": Deployment(synthesize, {"scheduled": True, "contest": True}, "0 4 * * 0"),
    "sample": Deployment(sample, {}),
    "promote": Deployment(promote, {}),
    "retention": Deployment(prune, {}, "0 6 * * 0"),
}


def served(file: Path, config: Config, pipeline: str) -> list[RunnerDeployment]:
    """With the configuration's own schedule. Where another pipeline or a work pool has the names, ours are prefixed."""
    prefix, found = f"{pipeline}-" * _is_taken(file, pipeline), []
    for name, (flow, parameters, cron) in DEPLOYMENTS.items():
        cron = config.schedule if name == "nightly" else cron
        deployment = RunnerDeployment.from_flow(
            flow,
            prefix + name,
            schedules=[_schedule(cron, config.timezone)] if cron else [],
            parameters={"config": str(file), **parameters},
            tags=[pipeline],
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        found.append(deployment)
    return found


def _schedule(cron: str, timezone: str) -> Schedule:
    try:
        return Cron(cron, timezone=timezone)
    except ValueError:
        raise InputError(f"Prefect does not take the schedule {cron!r}. Write it without extensions of cron.") from None


def _is_taken(file: Path, pipeline: str) -> bool:
    with get_client(sync_client=True) as client:
        try:
            known = client.read_deployment_by_name(f"{synthesize.name}/nightly")
        except ObjectNotFound:
            return False
    return (known.work_pool_name, known.parameters.get("config"), known.tags) != (None, str(file), [pipeline])
