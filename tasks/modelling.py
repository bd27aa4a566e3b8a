"""Fitting a unit's candidates, and choosing among them. A finished fit outlives a run that fails or is killed."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pyarrow.parquet as pq
from dask.system import CPU_COUNT

from rowloom.errors import InputError, RowloomError
from rowloom.expectations import contest
from rowloom.generators.model import load
from rowloom.generators.runner import Point, Runner
from rowloom.tables.people import Side
from rowloom.tasks import sources
from rowloom.tasks.planning import plan
from rowloom.tasks.releases.archive import Shelf
from rowloom.tasks.run import Run
from rowloom.tasks.services import start_services
from rowloom.tasks.state import Edition
from rowloom.tasks.step import step
from rowloom.tasks.units import Codecs, Fitted, Table, Unit


def entrants(run: Run, unit: Unit, holder: str | None) -> tuple[str, ...]:
    """The champion's generator, `holder`, is only challenged in a contest. A GPU lets more join any that is held."""
    if holder and not run.request.is_contest:
        return (holder,)
    joining = run.result(start_services).joining if len(unit.candidates) > 1 else ()
    return tuple(dict.fromkeys((*unit.candidates, *joining, *([holder] if holder else []))))


def racers(run: Run, unit: Unit, holder: str | None) -> tuple[str, ...]:
    """Those that first meet in a quick trial. A contest, generators or an effort that the user asked for have none."""
    is_asked = run.request.is_contest or run.config.generators or run.config.effort != "normal"
    return () if is_asked or holder or len(unit.candidates) < 2 else unit.candidates


@step("Trying {1} on {0}")
def try_out(run: Run, unit: Unit, generator: str) -> contest.Score:
    return _score(_fit(run, unit, generator, "quick"), is_trial=True)


@step("Training {1} on {0}")
def train(run: Run, unit: Unit, generator: str) -> Fitted:
    return _kept_fit(run, unit, generator)


@step("Training {1} on {0}")
def train_neural(run: Run, unit: Unit, generator: str) -> Fitted:
    with run.tracker.curves(unit.name, generator) as log:

        def follow(point: Point) -> None:
            if run.is_stopping:
                raise RowloomError(f"Training {generator} was stopped, as another step failed.")
            log(point)
            if point.device == "cpu":
                run.note(f"{generator} trained on the CPU, as no worker with a GPU was at hand.")
            where = f"on the {'CPU' if point.device == 'cpu' else 'GPU'}, step {point.step} of {point.steps}"
            run.progress(f"Training {generator} on {unit.name} {where}", 0, 0)

        return _kept_fit(run, unit, generator, follow)


@step("Choosing a generator for {}")
def choose(
    run: Run, unit: Unit, *, models: dict[str, Fitted], holder: str | None, trials: dict[str, contest.Score]
) -> contest.Contest:
    if len(models) == 1 and not trials:
        return contest.choose(dict.fromkeys(models, contest.Score()))
    scores = {name: _score(fitted) for name, fitted in models.items()}
    return contest.choose(scores, holder).after(trials)


@step("Comparing the challenger for {} with the champion")
def compare(run: Run, challenger: Fitted, *, champion: Edition) -> str:
    """The objection to `challenger`, if it is worse beyond noise on today's validation people."""
    shelf = Shelf.of(run.pipeline, champion)
    if not (shelf.is_whole() and (learnt := shelf.read().tables[challenger.name].learnt)):
        return ""
    # People and keys are inferred anew each time, so the champion may have learnt these tables in another shape.
    if not (rival := challenger.unit.adopt(shelf.model(learnt))):
        return ""
    new, old = _score(challenger), _score(rival, challenger.codecs)
    if not new.is_worse_than(old):
        return ""
    return f"it is easier to detect than the champion: AUC {new.detection:.2f} against {old.detection:.2f}"


def fit_folder(run: Run, unit: Unit, generator: str = "") -> Path:
    """Named after all that decides the fit, so that one which is found there can be used again."""
    public = [(table.name, table.entropy) for table in _public(run, unit)]
    tables = [(table.schema, table.keys, run.settings(table.name)) for table in unit.tables]
    key = run.pipeline.keyed("fit", version("rowloom"), unit.entropy, repr((tables, public, unit.erased)))
    return run.pipeline.fits / key[:32] / generator


def forget_fits(run: Run, but: Iterable[Unit]) -> None:
    wanted = {fit_folder(run, unit) for unit in but}
    for folder in set(run.pipeline.fits.glob("*")) - wanted:
        shutil.rmtree(folder)


def _kept_fit(run: Run, unit: Unit, generator: str, curve: Callable[[Point], None] | None = None) -> Fitted:
    folder = fit_folder(run, unit, generator)
    # It may not be there, or have been cut short or damaged.
    with suppress(InputError):
        if kept := unit.adopt(load(folder)):
            return kept
    fitted = _fit(run, unit, generator, run.config.effort, curve)
    fitted.model.save(folder)
    # What is judged must be what is kept.
    return replace(fitted, model=load(folder))


def _fit(run: Run, unit: Unit, generator: str, effort: str, curve: Callable[[Point], None] | None = None) -> Fitted:
    progress = partial(run.progress, f"Training {generator} on {unit.name}")
    runner = Runner(CPU_COUNT, run.client, progress, curve, run.checkpoints)
    public = {table.name: sources.to_frame(pq.read_table(table.output)) for table in _public(run, unit)}
    return unit.fit(public, generator=generator, effort=effort, seed=unit.seed("training"), runner=runner)


def _public(run: Run, unit: Unit) -> list[Table]:
    names = unit.graph.public if unit.graph else ()
    return [table for bundle in run.result(plan) for table in bundle.tables if table.name in names]


def _score(fitted: Fitted, codecs: Codecs | None = None, *, is_trial: bool = False) -> contest.Score:
    """As its own codecs see the tables, unless others are given."""
    unit, codecs, seed = fitted.unit, codecs or fitted.codecs, fitted.unit.seed("contest")
    made, fresh = fitted.trial(seed).frames, fitted.fresh.frames
    scores = []
    for name in filter(unit.is_learnt, codecs):
        training, validation = unit.rows(name, Side.TRAINING, Side.VALIDATION)
        compared = codecs[name], training, validation, made[name]
        scores.append(contest.score(*compared, fresh=fresh[name], seed=seed, is_trial=is_trial))
    return contest.overall(scores)
