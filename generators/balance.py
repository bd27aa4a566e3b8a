"""Yes-or-no decisions whose luck cancels out.

Each row keeps exactly its own chance, but within every group of like rows the number of yeses is all but the expected
one. So a sample carries little of the noise that independent draws would add to its counts and cross-tables.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from rowloom.tables.arrays import Floats, Ints

Codes = NDArray[np.uint16]
"""(n_codes, n_rows)"""

BITS = 3


def decide(chances: Floats, codes: Codes, pairs: Ints, rng: np.random.Generator) -> NDArray[np.bool_]:
    """A decision for each row. For each of the (n_pairs, 2) `pairs` of codes, rows that share both form a group.

    Chances are rounded to eighths, and then lose one binary digit at a time: of two rows that have the digit, one
    goes up and one down, whichever way suits their groups. Up and down are symmetric, so there is no bias.
    """
    sizes = codes.max(axis=1, initial=0).astype(np.int64) + 1
    starts = np.append(0, np.cumsum(sizes[pairs].prod(axis=1)))
    groups = np.column_stack([pairs, sizes[pairs[:, 1]], starts[:-1]]).astype(np.uint32)
    return _decide(chances, codes, groups, starts[-1], rng)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _decide(
    chances: Floats, codes: Codes, groups: np.ndarray, n_groups: int, rng: np.random.Generator
) -> NDArray[np.bool_]:
    whole, total = 1 << BITS, rng.random()
    units, undecided, n_undecided = np.empty(len(chances), np.uint8), np.empty(len(chances), np.uint32), 0
    for row in range(len(chances)):
        total += np.float64(chances[row]) * whole
        units[row] = min(int(total), whole)
        total -= units[row]
        undecided[n_undecided] = row
        n_undecided += 0 < units[row] < whole
    places, weights = np.empty((n_undecided, len(groups)), np.uint32), np.full(n_groups, np.float32(4))
    for k, (first, second, size, start) in enumerate(groups):
        for i in range(n_undecided):
            places[i, k] = start + codes[first, undecided[i]] * size + codes[second, undecided[i]]
            weights[places[i, k]] += 1
    # One row is much to a small group and little to a large one.
    weights[:] = 1 / np.sqrt(weights)
    holders = np.empty(n_undecided + 1, np.uint32)
    for bit in range(BITS):
        digit, n_holders, excess = 1 << bit, 0, np.zeros(n_groups, np.float32)
        for i in range(n_undecided):
            holders[n_holders] = i
            n_holders += units[undecided[i]] & digit > 0
        for turn in range(0, n_holders - 1, 2):
            a, b, lead = holders[turn], holders[turn + 1], np.float32(0)
            for k in range(len(groups)):
                lead += excess[places[a, k]] - excess[places[b, k]]
            sign = np.float32(1) if lead < 0 or (lead == 0 and rng.random() < 0.5) else np.float32(-1)
            for k in range(len(groups)):
                excess[places[a, k]] += sign * weights[places[a, k]]
                excess[places[b, k]] -= sign * weights[places[b, k]]
            units[undecided[a]] += int(sign) * digit
            units[undecided[b]] -= int(sign) * digit
        if n_holders % 2:
            units[undecided[holders[n_holders - 1]]] += digit if rng.random() < 0.5 else -digit
    return units > 0
