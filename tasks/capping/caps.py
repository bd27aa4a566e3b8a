"""How large a sample may be."""

from dataclasses import dataclass

from rowloom.expectations.privacy.size import MIN_PEOPLE

FEWEST = 2 * MIN_PEOPLE
"""However many rows each has, a sample keeps this many people, so that the gate can still judge."""
OVERRUN = 5
"""By what factor that may take a table past the cap on its cells."""
CELL_BYTES = 16
"""A longer cell counts as several."""


@dataclass(frozen=True)
class Size:
    rows: int
    cells: float

    @classmethod
    def of(cls, rows: int, columns: int, nbytes: float) -> "Size":
        return cls(rows, max(rows * columns, nbytes / CELL_BYTES))


@dataclass(frozen=True)
class Caps:
    """`people` are those of a table and all that it owns, and `cells` those of any one table."""

    people: int
    cells: int

    def share(self, size: Size) -> float:
        """How much of a table its cells allow."""
        return min(self.cells / max(size.cells, 1), 1.0)

    def allow(self, size: Size) -> bool:
        """Whether the table is whole whoever its people are."""
        return size.rows <= self.people and size.cells <= self.cells


CAPS = {"quick": Caps(100_000, 20_000_000), "normal": Caps(250_000, 20_000_000), "best": Caps(1_500_000, 100_000_000)}
"""By effort. Each leaves more training people than the generators take rows at that effort."""
