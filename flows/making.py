"""The order in which tables are learnt, drawn, checked, stored as editions and published."""

from functools import partial

from rowloom.expectations.contest import Contest, behind
from rowloom.flows.opening import survey
from rowloom.generators.registry import is_neural
from rowloom.tasks import inspection, journal, modelling, neural, partitions, public
from rowloom.tasks.bundles import Bundle
from rowloom.tasks.inspection import Challenger
from rowloom.tasks.journal import Summary
from rowloom.tasks.releases import editions, pooling, publishing, registry, reports
from rowloom.tasks.releases.editions import Draft
from rowloom.tasks.run import Run
from rowloom.tasks.services import start_services
from rowloom.tasks.units import Fitted, Unit


def carry_out(run: Run) -> Summary:
    """Every step of a run. Those from publishing on also finish what an earlier run left undone."""
    made = _make_all(run, bundles) if (bundles := survey(run)) else []
    if waiting := publishing.pending(run):
        publishing.publish(run, editions=waiting)
    if run.pipeline.state.is_registry_behind:
        registry.update_registry(run)
    return journal.summarize(run, made=made, is_published=bool(waiting))


def _make_all(run: Run, bundles: list[Bundle]) -> list[str]:
    """Returns what to tell the user. If the gate refuses any table, no edition is stored and no model registered."""
    start_services(run)
    units = [unit for bundle in bundles for unit in bundle.units]
    modelling.forget_fits(run, but=units)
    for unit in units if run.request.is_contest else ():
        for table in unit.tables:
            pooling.audit(run, table, unit=unit)
    outcomes = {bundle: _make(run, bundle) if bundle.is_tried else None for bundle in bundles}
    drafts = [draft for draft in outcomes.values() if draft]
    for draft in drafts:
        for name in sorted(draft.edition.learnt):
            editions.register(run, name, draft=draft)
    editions.store(run, drafts=drafts, standing=[b.edition for b, draft in outcomes.items() if b.edition and not draft])
    modelling.forget_fits(run, but=())
    if drafts:
        reports.report(run)
    lines = sorted(pair for draft in drafts for pair in draft.lines.items())
    return [line for _, each in lines for line in each] + [draft.reason for draft in drafts if draft.reason]


def _make(run: Run, bundle: Bundle) -> Draft | None:
    """Nothing is made if it was only tried in a contest, and its generators held their own."""
    for table in bundle.copied:
        public.copy(run, table)
    winners = {unit: _hold_contest(run, unit, bundle.holder(unit)) for unit in bundle.units}
    if not bundle.is_due and all(contest.winner in bundle.made_with(unit) for unit, (contest, _) in winners.items()):
        run.note(f"No generator beat that of {bundle.name} beyond noise.")
        return None
    draft = editions.begin(run, bundle)
    for contest, fitted in winners.values():
        if bundle.champion and not draft.edition.objection:
            draft.edition.objection = modelling.compare(run, fitted, champion=bundle.champion)
        _inspect(run, draft, Challenger(fitted, contest, partitions.sample(run, fitted)))
    for table in bundle.copied:
        editions.add_copy(run, draft, table)
    return draft


def _hold_contest(run: Run, unit: Unit, holder: str | None) -> tuple[Contest, Fitted]:
    """A candidate that falls behind in its trial gets a full fit only if all the others turn out to memorise."""
    trials = {name: modelling.try_out(run, unit, name) for name in modelling.racers(run, unit, holder)}
    reserves = behind(trials)
    models = _train(run, unit, [name for name in modelling.entrants(run, unit, holder) if name not in reserves])
    contest = modelling.choose(run, unit, models=models, holder=holder, trials=trials)
    if reserves and contest.scores[contest.winner].memorises:
        models |= _train(run, unit, reserves)
        contest = modelling.choose(run, unit, models=models, holder=holder, trials=trials)
    return contest, models[contest.winner]


def _train(run: Run, unit: Unit, generators: list[str]) -> dict[str, Fitted]:
    """On a GPU the networks train beside the trees. Without one they would fight for the cores, so all take turns."""
    models, has_gpu = dict[str, Fitted](), run.result(start_services).has_gpu

    def train(name: str) -> None:
        models[name] = (modelling.train_neural if is_neural(name) else modelling.train)(run, unit, name)

    beside = [name for name in generators if is_neural(name) and has_gpu]
    with neural.beside(run, [partial(train, name) for name in beside]):
        for name in sorted((name for name in generators if name not in beside), key=is_neural):
            train(name)
    # A tie goes to the first.
    return {name: models[name] for name in generators}


def _inspect(run: Run, draft: Draft, challenger: Challenger) -> None:
    for table in challenger.unit.tables:
        inspection.validate_output(run, table, challenger=challenger)
        verdict = inspection.gate(run, table, challenger=challenger)
        section = inspection.measure_fidelity(run, table, challenger=challenger, verdict=verdict)
        findings = editions.Findings(challenger, verdict, section)
        tracked = editions.track(run, table, findings=findings)
        if not verdict.passed:
            reports.refuse(run, table.name, verdict=verdict, section=section)
        editions.add(run, table, draft=draft, findings=findings, tracked=tracked)
    if challenger.unit.graph:
        draft.contents.joins += inspection.measure_joins(run, challenger.unit, challenger=challenger)
