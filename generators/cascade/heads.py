"""From a network's outputs for a row to its log-odds at a node of the ladder, and the gradients of that.

The log-odds are a plane, the node's own, through the first `RANK` outputs. For a number, the other outputs are a
mixture of bell curves along its normal scores, which adds the log-ratio of its mass on the node's two sides.
The mixture lets a few outputs serve hundreds of nodes, and the planes mend what no curve fits: spikes, nulls, copies.
Outputs are (n_outputs, n_rows), so that the loops over rows become vector instructions.
"""

import numba
import numpy as np

from rowloom.generators.cascade.ladder import Ladder, Nodes
from rowloom.generators.trees import Margins
from rowloom.generators.views import Singles
from rowloom.tables.arrays import Ints

RANK = 12
CURVES = 4
WEIGHTS, SHARPNESS, CENTRES, N_OUTPUTS = (RANK + i * CURVES for i in range(4))
CURVED_DEPTH = 8
"""Below this level a number's cells are too narrow to teach the curves anything."""
F = np.float32
FLOOR = F(1e-7)

kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def shape_curves(outputs: Singles) -> None:
    """In place: the curves' weights come to add up to 1, and their sharpness to be positive."""
    if len(outputs) > RANK:
        positive = outputs[WEIGHTS:CENTRES]
        np.exp(positive.clip(-12, 6, out=positive), out=positive)
        outputs[WEIGHTS:SHARPNESS] /= outputs[WEIGHTS:SHARPNESS].sum(axis=0)


def log_odds(outputs: Singles, planes: Singles, ladder: Ladder, nodes: Nodes) -> Margins:
    margins = _planes(outputs, planes, nodes) + ladder.unordered_odds.take(nodes)
    if len(outputs) > RANK:
        start, cut, stop = (_mass_below(outputs, edge.take(nodes)) for edge in ladder.edges)
        margins += np.log((np.maximum(stop - cut, 0) + FLOOR) / (np.maximum(cut - start, 0) + FLOOR))
    return margins


def learn(
    outputs: Singles, planes: Singles, ladder: Ladder, positions: Ints, plane_slopes: Singles
) -> tuple[float, Singles]:
    """The negative log-likelihood of reaching the leaves at `positions`, and its slopes by the unshaped outputs.

    Its slopes by the planes are added to `plane_slopes`.
    """
    depth = len(ladder.levels) - 1 if len(outputs) == RANK else min(len(ladder.levels) - 1, CURVED_DEPTH)
    tree = ladder.edges, ladder.unordered_odds, ladder.children, ladder.cuts
    loss, slopes = _learn(outputs, planes, *tree, depth, positions, plane_slopes)
    return loss, slopes


@kernel
def _bell(u: np.float32) -> tuple[np.float32, np.float32]:
    """The mass below `u`, less a half, and the density, of Student's t with 6 degrees: it needs no exponential."""
    r = F(1) / np.sqrt(F(1) + u * u)
    s, r2 = u * r, r * r
    return s * (F(15 / 16) + s * s * (F(3 / 16) * s * s - F(5 / 8))), F(15 / 16) * r2 * r2 * r2 * r


@kernel
def _mass_below(outputs: Singles, at: Singles) -> Singles:
    mass = np.zeros(len(at), np.float32)
    for k in range(CURVES):
        weight, sharpness, centre = outputs[WEIGHTS + k], outputs[SHARPNESS + k], outputs[CENTRES + k]
        for row in range(len(at)):
            mass[row] += weight[row] * _bell((at[row] - centre[row]) * sharpness[row])[0]
    return mass


@kernel
def _pull_mass(outputs: Singles, at: Singles, mass: Singles, pull: Singles, slopes: Singles) -> None:
    """Add `pull` times the gradient of `mass`, which is `_mass_below(outputs, at)`, to `slopes`."""
    for k in range(CURVES):
        weight, sharpness, centre = outputs[WEIGHTS + k], outputs[SHARPNESS + k], outputs[CENTRES + k]
        by_weight, by_sharpness, by_centre = slopes[WEIGHTS + k], slopes[SHARPNESS + k], slopes[CENTRES + k]
        for row in range(len(at)):
            u, share = (at[row] - centre[row]) * sharpness[row], pull[row] * weight[row]
            own, density = _bell(u)
            by_weight[row] += share * (own - mass[row])
            by_sharpness[row] += share * density * u
            by_centre[row] -= share * density * sharpness[row]


@kernel
def _planes(outputs: Singles, planes: Singles, nodes: Nodes) -> Margins:
    margins = np.empty(len(nodes), np.float32)
    for row in range(len(nodes)):
        node = np.uint32(nodes[row])
        total = planes[node, RANK]
        for k in range(RANK):
            total += planes[node, k] * outputs[k, row]
        margins[row] = total
    return margins


@kernel
def _learn(
    outputs: Singles,
    planes: Singles,
    edges: Singles,
    odds: Margins,
    children: Nodes,
    cuts: Ints,
    depth: int,
    positions: Ints,
    plane_slopes: Singles,
) -> tuple[float, Singles]:
    n_rows, has_curves = len(positions), len(outputs) > RANK
    slopes = np.zeros(outputs.shape, np.float32)
    nodes, likelihood = np.zeros(n_rows, np.int32), np.ones(n_rows)
    # By level: where the row's node is cut, the mass below that, and the loss's slope by that mass.
    # A node's ends are cuts of earlier levels, which `low` and `high` name. Two more levels stand for -∞ and ∞.
    at, mass, pull = np.zeros((3, depth + 2, n_rows), np.float32)
    mass[depth], mass[depth + 1] = -0.5, 0.5
    low, high = np.full(n_rows, depth), np.full(n_rows, depth + 1)
    for level in range(depth):
        if has_curves:
            for row in range(n_rows):
                at[level, row] = edges[1, max(nodes[row], 0)]
            mass[level] = _mass_below(outputs, at[level])
        for row in range(n_rows):
            if nodes[row] < 0:
                continue
            node = np.uint32(nodes[row])
            margin = odds[node] + planes[node, RANK]
            for k in range(RANK):
                margin += planes[node, k] * outputs[k, row]
            is_curved, goes_right = edges[0, node] < edges[2, node], positions[row] >= cuts[node]
            left = max(mass[level, row] - mass[low[row], row], F(0)) + FLOOR if is_curved else F(1)
            right = max(mass[high[row], row] - mass[level, row], F(0)) + FLOOR if is_curved else F(1)
            lifted = right * np.exp(min(max(margin, F(-30)), F(30)))
            likelihood[row] *= (lifted if goes_right else left) / (lifted + left)
            error = lifted / (lifted + left) - F(goes_right)
            for k in range(RANK):
                slopes[k, row] += error * planes[node, k]
                plane_slopes[node, k] += error * outputs[k, row]
            plane_slopes[node, RANK] += error
            if is_curved:
                by_left, by_right = error / (left + F(1e-5)), error / (right + F(1e-5))
                pull[level, row] -= by_left + by_right
                pull[low[row], row] += by_left
                pull[high[row], row] += by_right
                low[row], high[row] = (level, high[row]) if goes_right else (low[row], level)
            nodes[row] = children[node, int(goes_right)]
    for level in range(depth if has_curves else 0):
        _pull_mass(outputs, at[level], mass[level], pull[level], slopes)
    return -np.log(likelihood + 1e-300).sum(), slopes
