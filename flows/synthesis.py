"""The Prefect flow: real tables in, a gated snapshot out."""

from functools import partial
from pathlib import Path

from prefect import flow, get_run_logger

from rowloom import config as configuration
from rowloom.errors import InputError
from rowloom.flows.opening import Summary, changed_tables, summarize
from rowloom.generators.registry import is_neural
from rowloom.tasks import modelling, neural, public, publishing, related
from rowloom.tasks.planning import Group, Table
from rowloom.tasks.run import Run, open_run
from rowloom.tasks.services import start_services
from rowloom.tasks.step import without_cells

rowloom_flow = flow(name="rowloom", persist_result=False, log_prints=False, retries=0)


@rowloom_flow
def synthesize(config: str, accept_changes: bool = False) -> Summary:
    """Run the pipeline of a rowloom.yaml. `accept_changes` takes today's tables, columns and types as the contract."""
    if not config:
        raise InputError("The flow needs the path of a rowloom.yaml. Set ROWLOOM_CONFIG when you deploy it.")
    path = Path(config).absolute()
    with without_cells("The run"), open_run(configuration.parse(configuration.read(path)), path.parent) as run:
        run.accept_changes = accept_changes
        return _steps(run)


def synthesize_open(run: Run) -> Summary:
    """The same flow for a run that the caller has opened. Prefect stores parameters, so it gets only the name."""

    @rowloom_flow
    def named(pipeline: str) -> Summary:
        return _steps(run)

    return named(run.pipeline.name)


def _steps(run: Run) -> Summary:
    run.is_in_flow = True
    tables = changed_tables(run)
    summary = summarize(run, _publish(run, tables) if tables else [])
    get_run_logger().info(summary.text)
    return summary


def _publish(run: Run, tables: list[Table]) -> list[str]:
    start_services(run)
    for table in tables:
        if not table.candidates:
            public.copy(run, table)
    learnt = [table for table in tables if table.candidates]
    for unit in dict.fromkeys(table.unit for table in learnt):
        _learn(run, unit, [table for table in learnt if table.unit is unit])
    for table in learnt:
        publishing.register(run, table)
    return publishing.publish(run) + modelling.notes(run, tables)


def _learn(run: Run, unit: Table | Group, tables: list[Table]) -> None:
    for table in tables:
        modelling.split(run, table)
    _train(run, unit)
    if isinstance(unit, Group):
        related.codecs(run, unit)
    modelling.choose(run, unit)
    if isinstance(unit, Group):
        related.draw(run, unit, model=modelling.winner(run, unit))
    for table in tables:
        _judge(run, table)
    if isinstance(unit, Group):
        related.measure_joins(run, unit)


def _judge(run: Run, table: Table) -> None:
    modelling.sample(run, table)
    modelling.validate_output(run, table)
    verdict = modelling.gate(run, table)
    modelling.measure_fidelity(run, table)
    publishing.track(run, table)
    if not verdict.passed:
        publishing.refuse(run, table)


def _train(run: Run, table: Table | Group) -> None:
    """On a GPU the networks train beside the trees. Without one they would fight for the cores, so all take turns."""
    entrants, has_gpu = modelling.entrants(run, table), run.result(start_services).has_gpu
    networks = [partial(modelling.train_neural, run, table, name) for name in entrants if is_neural(name)]
    with neural.beside(run, networks if has_gpu else []):
        for name in entrants:
            if not is_neural(name):
                modelling.train(run, table, name)
    for fit in [] if has_gpu else networks:
        fit()
