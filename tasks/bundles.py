"""The tables that are made together, and what earlier runs made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.cluster.hierarchy import DisjointSet

from rowloom.tasks import nights
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition
from rowloom.tasks.units import Table, Unit


@dataclass(frozen=True, eq=False)
class Bundle:
    """Tables that keys connect, public ones included. They are made together, as one edition.

    `edition` is the newest with these `settings`, and `champion` the one that analysts see. `why` says why an
    earlier edition does not stand, and it `is_tried` if it is due or has a contest to hold.
    """

    tables: tuple[Table, ...]
    units: tuple[Unit, ...]
    settings: str
    edition: Edition | None
    champion: Edition | None
    why: str
    is_contested: bool

    @property
    def name(self) -> str:
        return ", ".join(table.name for table in self.tables)

    @property
    def copied(self) -> list[Table]:
        return [table for table in self.tables if not any(table in unit.tables for unit in self.units)]

    @property
    def is_due(self) -> bool:
        return bool(self.why) or not self.edition

    @property
    def is_tried(self) -> bool:
        return self.is_due or self.is_contested

    def made_with(self, unit: Unit) -> list[str | None]:
        """The generators of the champion and of the newest edition, which may wait or have been rolled back."""
        return [each.tables[unit.name].generator for each in (self.champion, self.edition) if each]

    def holder(self, unit: Unit) -> str | None:
        return next(iter(self.made_with(unit)), None)


def bundled(run: Run, tables: Mapping[str, Table], units: Sequence[Unit]) -> list[Bundle]:
    return [_bundle(run, connected, units) for connected in _connected(tables, units)]


def _connected(tables: Mapping[str, Table], units: Sequence[Unit]) -> list[tuple[Table, ...]]:
    groups = DisjointSet(tables)
    pairs = [(name, key.parent) for name, table in tables.items() for key in table.keys]
    pairs += [(name, each.table) for name, table in tables.items() for each in table.source.references]
    for name, other in [*pairs, *((unit.name, table.name) for unit in units for table in unit.tables)]:
        if other in tables:
            groups.merge(name, other)
    return [tuple(table for name, table in tables.items() if name in names) for names in groups.subsets()]


def _bundle(run: Run, tables: tuple[Table, ...], units: Sequence[Unit]) -> Bundle:
    state, due, names = run.pipeline.state, run.result(nights.decide).due, {table.name for table in tables}
    settings, own = nights.settings(run, (t.source for t in tables)), tuple(u for u in units if u.name in names)
    edition = next((each for each in state.newest if each.settings == settings), None)
    champion = next((each for each in state.champions if each.settings == settings and each.has_models), None)
    earlier = [each for each in state.newest if names & each.tables.keys()]
    why = next((due[each.id] for each in earlier if each.id in due), "")
    is_contested = run.request.is_contest and any(len(unit.candidates) > 1 for unit in own)
    return Bundle(tables, own, settings, edition, champion, why, is_contested)
