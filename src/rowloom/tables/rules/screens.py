"""Quick searches of a sample of rows for what may be rules, fast enough for hundreds of columns."""

from collections.abc import Iterator

import numba
import numpy as np
import scipy.linalg

from rowloom.tables.arrays import Floats, Ints

OPERATIONS = "+*/"
MAX_TRIPLES = 2000
MAX_TERMS = 30
EXACT, CLOSE = 1e-11, 0.02
"""What regression may leave of a column, as a share of its spread: if it is a sum of others, and if a rounded one."""


@numba.njit(cache=True, nogil=True, error_model="numpy")
def triples(rows: Floats, slacks: Floats, operation: int, reach: int) -> Ints:
    """(n, 3): the columns c, a and b for which c is a + b, a * b or a / b in all `rows` where it is not 0.

    Both a and b lie within `reach` columns of c.
    """
    found, n_found, n_columns = np.empty((MAX_TRIPLES, 3), np.int64), 0, rows.shape[1]
    for c in range(n_columns):
        # Zeros and nulls would let sparse columns pass for long before they fail.
        telling, first, stop = np.flatnonzero(np.abs(rows[:, c]) > 0), max(c - reach, 0), min(c + reach + 1, n_columns)
        wanted = rows[telling, c]
        leeways = slacks[c] + 1e-6 * np.abs(wanted)
        for a in range(first, stop):
            for b in range(first if operation == 2 else a + 1, stop):
                n_met = 0
                for row in range(len(telling) if a != c != b != a else 0):
                    x, y = rows[telling[row], a], rows[telling[row], b]
                    error = abs((x + y if operation == 0 else x * y if operation == 1 else x / y) - wanted[row])
                    if leeways[row] < error < np.inf or (row == 200 and not n_met):
                        n_met = 0
                        break
                    n_met += error <= leeways[row]
                if n_met >= 10 and n_found < MAX_TRIPLES:
                    found[n_found] = c, a, b
                    n_found += 1
    return found[:n_found]


@numba.njit(cache=True, nogil=True)
def pairings(codes: Ints, x: int, reach: int) -> Ints:
    """(3, n_columns): how each column with no more values than `x` goes with it, in rows whose `x` is not alone.

    The counts are of rows that lack the commonest partner of their `x`, of rows whose pair is seen once, and of rows
    whose pair would be new if the column were shifted by one row. They are 0 for columns beyond `reach` of `x`.
    """
    n_columns, n_rows = codes.shape
    order = np.argsort(codes[x])
    ends = np.cumsum(np.bincount(codes[x]))
    counts, tally = np.zeros((3, n_columns), np.int64), np.zeros(n_rows, np.int64)
    for column in range(max(x - reach, 0), min(x + reach + 1, n_columns)):
        y, start = codes[column], 0
        for end in ends if column != x and y.max() < len(ends) else ends[:0]:
            if end - start > 1 and counts[1, column] * 20 < n_rows:
                most = 0
                for i in range(start, end):
                    tally[y[order[i]]] += 1
                for i in range(start, end):
                    most = max(most, tally[y[order[i]]])
                    counts[1, column] += tally[y[order[i]]] == 1
                    counts[2, column] += tally[y[order[i] - 1]] == 0
                for i in range(start, end):
                    tally[y[order[i]]] = 0
                counts[0, column] += end - start - most
            start = end
    return counts


def sums(columns: Floats) -> Iterator[tuple[Ints, Floats, float]]:
    """Columns, weights under which they add up to nearly a constant, and by how much the sum varies."""
    chosen: list[int] = []
    rows = np.ones(columns.shape[1], bool)
    for column in np.argsort(np.isnan(columns).sum(axis=1), kind="stable").tolist():
        if (rows & ~np.isnan(columns[column])).sum() >= max(len(chosen) + 30, len(rows) // 10):
            chosen.append(column)
            rows &= ~np.isnan(columns[column])
    places = np.array([column for column in sorted(chosen) if np.ptp(columns[column, rows])], np.int64)
    if len(places) < 2:
        return
    centred = columns[places][:, rows].T - columns[places][:, rows].mean(axis=1)
    sizes = np.linalg.norm(centred, axis=0)
    unit = centred / sizes
    left = np.abs(np.diag(np.linalg.qr(unit, mode="r")))
    basis = np.flatnonzero(left > EXACT)
    q, r = np.linalg.qr(unit[:, basis])
    inverse = scipy.linalg.solve_triangular(r, np.eye(len(r)))
    for last in np.flatnonzero(left < CLOSE):
        n = np.searchsorted(basis, last)
        weights = inverse[:n, :n] @ (q[:, :n].T @ unit[:, last])
        errors = max(left[last], EXACT) * np.linalg.norm(inverse[:n, :n], axis=1) / np.sqrt(len(unit) - n)
        terms = basis[:n][np.abs(weights) > 6 * errors]
        if 0 < len(terms) <= MAX_TERMS:
            weights = np.append(np.linalg.lstsq(unit[:, terms], unit[:, last])[0] / sizes[terms] * sizes[last], -1)
            terms = np.append(terms, last)
            yield places[terms], weights, float(np.ptp(centred[:, terms] @ weights))
