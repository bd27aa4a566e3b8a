"""Exact nearest-neighbour search over numbers and labels together.

Distinct rows are sorted into tiles of similar rows, as in the leaves of a k-d tree. A query measures its distance
to each tile's bounding box and scans only the tiles that could hold a nearer row than its best so far.
"""

from dataclasses import dataclass
from multiprocessing.pool import ThreadPool

import numba
import numpy as np

from rowloom.expectations.arrays import Floats, Ints, row_codes
from rowloom.expectations.space import Points
from rowloom.tables.arrays import Mask

TILE = 128
BLOCK = 32
"""Queries that visit a tile together, while it is in the cache."""
JOB = 8 * BLOCK
"""Queries that one thread takes at a time. No answer depends on the other queries."""


@dataclass(frozen=True)
class Index:
    """Labels are compared in 16 bits, so codes that lie a multiple of 65,536 apart count as equal."""

    group: Ints  # (rows,), equal for identical rows
    first: Ints  # (groups + 1,), where each group starts in `members`
    members: Ints  # (rows,), row numbers sorted by group
    slots: Ints  # (tiles, TILE), the group in each slot
    numbers: Floats  # (tiles, number axes, TILE)
    labels: Ints  # (tiles, label axes, TILE)
    low: Floats  # (number axes, tiles)
    high: Floats
    present: Ints  # (label axes, tiles), one bit for each code modulo 32

    @classmethod
    def build(cls, points: Points) -> "Index":
        group = row_codes(points.values)
        members = np.argsort(group, kind="stable")
        first = np.concatenate([[0], np.bincount(group).cumsum()])
        distinct = points[members[first[:-1]]]
        order = _tile_order(distinct.values, distinct.is_label)
        slots = np.pad(order, (0, -len(order) % TILE), mode="edge").reshape(-1, TILE)
        numbers, labels = (np.ascontiguousarray(part[slots].transpose(0, 2, 1)) for part in _split(distinct))
        present = np.bitwise_or.reduce(np.uint32(1) << (labels % 32), axis=2)
        low, high, present = (np.ascontiguousarray(box.T) for box in (numbers.min(2), numbers.max(2), present))
        return cls(group, first, members, slots, numbers, labels, low, high, present)

    def nearest(self, queries: Points, rng: np.random.Generator) -> Ints:
        """Each query's nearest row. Of identical rows, one is drawn at random."""
        _, group = self._search(queries, np.full(len(queries), -1))
        return self.members[rng.integers(self.first[group], self.first[group + 1])]

    def distance(self, queries: Points, own: Ints | None = None) -> Floats:
        """Each query's distance to the nearest row other than its `own`, which is -1 where it has none."""
        skip = np.full(len(queries), -1)
        if own is not None:
            alone = (own >= 0) & (np.diff(self.first)[self.group[own]] == 1)
            skip[alone] = self.group[own[alone]]
        return np.sqrt(self._search(queries, skip)[0], dtype=np.float64)

    def _search(self, queries: Points, skip: Ints) -> tuple[Floats, Ints]:
        best, found = np.full(len(queries), np.inf, np.float32), np.zeros(len(queries), np.int64)
        (numbers, labels), tiles = _split(queries), (self.numbers, self.labels, self.slots)

        def search(start: int) -> None:
            part = slice(start, start + JOB)
            boxes = self.low, self.high, self.present
            _search(numbers[part], labels[part], skip[part], *tiles, *boxes, best[part], found[part])

        # Unlike an executor's, these threads do not keep the process alive once the gate has run out of time.
        with ThreadPool(numba.config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]  # set on import
            pool.map(search, range(0, len(queries), JOB))
        return best, found


def _split(points: Points) -> tuple[Floats, Ints]:
    numbers = np.ascontiguousarray(points.values[:, ~points.is_label])
    return numbers, points.values[:, points.is_label].astype(np.int32).astype(np.uint16, order="C")


def _tile_order(values: Floats, is_label: Mask) -> Ints:
    """Halve the rows again and again, each time along the axis that adds most to the distances among them."""
    order = np.arange(len(values))
    spans = [(0, len(order))]
    while spans:
        start, stop = spans.pop()
        if stop - start <= TILE:
            continue
        rows = order[start:stop]
        sample = values[rows[:: len(rows) // TILE]]
        gaps = sample - np.roll(sample, len(sample) // 3, axis=0)
        axis = np.where(is_label, gaps != 0, np.minimum(gaps**2, 1)).sum(0).argmax()
        half = -(-len(rows) // TILE) // 2 * TILE
        order[start:stop] = rows[np.argpartition(values[rows, axis], half)]
        spans += [(start, start + half), (start + half, stop)]
    return order


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _search(
    query_numbers: Floats,
    query_labels: Ints,
    skip: Ints,
    numbers: Floats,
    labels: Ints,
    slots: Ints,
    low: Floats,
    high: Floats,
    present: Ints,
    best: Floats,
    found: Ints,
) -> None:
    """Fill `best` with squared distances and `found` with groups. Every inner loop is written to vectorise."""
    n_tiles, width = slots.shape
    bounds = np.empty((BLOCK, n_tiles), np.float32)
    likeliest = np.empty(BLOCK, np.int64)
    total = np.empty(width, np.float32)
    differing = np.empty(width, np.uint16)
    for start in range(0, len(best), BLOCK):
        size = min(BLOCK, len(best) - start)
        for i in range(size):
            for tile in range(n_tiles):
                bounds[i, tile] = 0
            for axis in range(len(low)):
                x = query_numbers[start + i, axis]
                for tile in range(n_tiles):
                    gap = max(low[axis, tile] - x, x - high[axis, tile], np.float32(0))
                    bounds[i, tile] += gap * gap
            for axis in range(len(present)):
                bit = np.uint32(1 << (query_labels[start + i, axis] % 32))
                for tile in range(n_tiles):
                    bounds[i, tile] += np.float32(np.uint32(present[axis, tile] & bit) == 0)
            likeliest[i] = 0
            for tile in range(n_tiles):
                if bounds[i, tile] < bounds[i, likeliest[i]]:
                    likeliest[i] = tile

        # Step -1 scans each query's likeliest tile, which gives the later steps a distance to prune by.
        for step in range(-1, n_tiles):
            for i in range(size):
                query, tile = start + i, step if step >= 0 else likeliest[i]
                if bounds[i, tile] >= best[query]:
                    continue
                bounds[i, tile] = np.inf
                for j in range(width):
                    differing[j] = 0
                for axis in range(labels.shape[1]):
                    code = query_labels[query, axis]
                    for j in range(width):
                        differing[j] += np.uint16(labels[tile, axis, j] != code)
                for j in range(width):
                    total[j] = differing[j]
                for axis in range(numbers.shape[1]):
                    x = query_numbers[query, axis]
                    for j in range(width):
                        gap = numbers[tile, axis, j] - x
                        total[j] += gap * gap
                nearer, limit = np.int32(0), best[query]
                for j in range(width):
                    nearer = np.int32(nearer + np.int32(total[j] < limit))
                if nearer:
                    for j in range(width):
                        if total[j] < best[query] and slots[tile, j] != skip[query]:
                            best[query], found[query] = total[j], slots[tile, j]
