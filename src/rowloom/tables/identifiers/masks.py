"""New codes of the same form as a column's own, and never one of them, from a record that holds no real code.

The codes of one form, such as AB-12345, are the integers in a mixed radix. New ones come from the middle of the
widest stretch that no real code lies in. Where there is no such room, they are longer than any real code.
"""

import math
import string
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowloom.tables.schema import CROWD
from rowloom.tables.storage import stored

MAX_LENGTH = 128
MAX_ROOM = 2**31
_CLASSES = (string.digits, string.ascii_uppercase, string.ascii_lowercase)
_ALPHABETS = (
    *_CLASSES,
    string.digits + "ABCDEF",
    string.digits + "abcdef",
    string.digits + string.ascii_uppercase,
    string.digits + string.ascii_lowercase,
    string.digits + string.ascii_uppercase + string.ascii_lowercase,
)


def scatter(indices: NDArray[np.int64], size: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Map distinct `indices` below min(size, MAX_ROOM) to distinct places spread over range(size)."""
    room = min(size, MAX_ROOM)
    step = int(rng.uniform(0.3, 0.7) * room)
    while np.gcd(step, room) != 1:
        step += 1
    stride = size // room
    return np.asarray((indices % room * step + rng.integers(room)) % room * stride + indices * step % stride)


@stored("mask")
@dataclass(frozen=True)
class Mask:
    """`alphabets` has the characters of each position. Codes come from `room` ordinals that begin at `start`."""

    alphabets: tuple[str, ...]
    start: int
    room: int
    overflow_digits: int
    is_number: bool

    @classmethod
    def fit(cls, codes: pa.Array, n_people: int, *, is_number: bool = False, is_phone: bool = False) -> "Mask":
        """Learn from the distinct `codes`. A number has no leading zero, and a phone number begins 000 if it can."""
        lengths = pc.binary_length(codes).to_numpy()
        usable = np.asarray(pc.ascii_is_printable(codes)) & (lengths > 0) & (lengths <= MAX_LENGTH)
        length = int(np.bincount(lengths[usable]).argmax()) if usable.any() else 8
        grid = _grid(codes.filter(usable & (lengths == length)), length)
        alphabets = _alphabets(grid, keep_letters=min(len(grid), n_people) >= CROWD)
        size = _counted(alphabets)[1]
        ordinals = _ordinals(grid, alphabets)
        taken = np.sort(ordinals[ordinals >= 0])
        start, room = _free_stretch(taken, 0, size // 1000) if is_phone else (0, 0)
        if room < len(codes):
            start, room = _free_stretch(taken, size // 10 if is_number else 0, size)
        longest = int(np.clip(lengths.max(initial=0), length, MAX_LENGTH))
        return cls(alphabets, start, room, longest - length + 1, is_number)

    def make(self, entities: NDArray[np.int64], rng: np.random.Generator) -> pa.Array:
        """One code for each of the distinct `entities`; `rng` must start from the same state in every batch."""
        counted, size = _counted(self.alphabets)
        room = min(self.room, MAX_ROOM)
        beyond = entities >= room
        # An overflowing code keeps a first digit other than zero, in case the column holds numbers.
        lap_size = min(size - size // 10, MAX_ROOM)
        laps, places = np.divmod(np.maximum(entities - room, 0), lap_size)
        ordinals = size // 10 + scatter(places, size - size // 10, rng)
        if room:
            ordinals = np.where(beyond, ordinals, self.start + scatter(entities, self.room, rng))
        grid = np.empty((len(entities), len(self.alphabets)), np.uint8)
        for position, alphabet in reversed(list(enumerate(self.alphabets))):
            if position in counted:
                ordinals, choice = np.divmod(ordinals, len(alphabet))
            else:
                choice = scatter(entities, MAX_ROOM - 1, rng) % len(alphabet)
            grid[:, position] = np.frombuffer(alphabet.encode(), np.uint8)[choice]
        codes = pa.array(grid.view(f"S{grid.shape[1]}").ravel()).cast(pa.string())
        suffixes = pc.utf8_lpad(pa.array(laps).cast(pa.string()), self.overflow_digits, "0")
        return pc.binary_join_element_wise(codes, pc.if_else(beyond, suffixes, ""), "")

    def may_make(self, codes: pa.Array) -> NDArray[np.bool_]:
        length, lengths = len(self.alphabets), pc.binary_length(codes).to_numpy()
        possible = np.asarray(lengths >= length + self.overflow_digits)
        ordinals = _ordinals(_grid(codes.filter(lengths == length), length), self.alphabets)
        possible[lengths == length] = (ordinals >= self.start) & (ordinals < self.start + self.room)
        return possible


def _grid(codes: pa.Array, length: int) -> NDArray[np.uint8]:
    """The bytes of codes that are all `length` long, one code a row."""
    data = codes.cast(pa.binary(length)).buffers()[1] or b""
    return np.frombuffer(data, np.uint8)[: len(codes) * length].reshape(-1, length)


def _alphabets(grid: NDArray[np.uint8], *, keep_letters: bool) -> tuple[str, ...]:
    """What may stand at each position, going by the codes that have the commonest punctuation."""
    if not len(grid):
        return (string.digits,) * int(grid.shape[1])
    grid = grid[:: max(len(grid) // 5000, 1)]
    punctuation = np.where(np.isin(grid, list(_ALPHABETS[-1].encode())), 0, grid)
    _, form, counts = np.unique(punctuation, axis=0, return_inverse=True, return_counts=True)
    grid = grid[form == counts.argmax()]
    alphabets = []
    for characters in grid.T:
        seen = np.bincount(characters, minlength=256) / len(grid)
        alphabet = next((alphabet for alphabet in _ALPHABETS if seen[list(alphabet.encode())].sum() > 0.97), None)
        # Digits that happen to be constant, such as leading zeros, are room for new codes.
        is_fixed = seen.max() == 1 and keep_letters and len(grid) >= CROWD and alphabet != string.digits
        alphabets.append(chr(seen.argmax()) if alphabet is None or is_fixed else alphabet)
    return tuple(alphabets)


def _counted(alphabets: tuple[str, ...]) -> tuple[list[int], int]:
    """The leading variable positions, as many as one int64 can count through, and the number of their spellings."""
    sizes = np.cumsum([np.log2(len(alphabet)) for alphabet in alphabets])
    counted = [position for position, alphabet in enumerate(alphabets) if len(alphabet) > 1 and sizes[position] < 62]
    return counted, math.prod(len(alphabets[position]) for position in counted)


def _ordinals(grid: NDArray[np.uint8], alphabets: tuple[str, ...]) -> NDArray[np.int64]:
    """Each code's ordinal, or -1 if the alphabets cannot spell it."""
    counted = _counted(alphabets)[0]
    ordinals, spelt = np.zeros(len(grid), np.int64), np.ones(len(grid), bool)
    for position, alphabet in enumerate(alphabets):
        ranks = np.full(256, -1)
        ranks[list(alphabet.encode())] = np.arange(len(alphabet))
        choice = ranks[grid[:, position]]
        spelt &= choice >= 0
        if position in counted:
            ordinals = ordinals * len(alphabet) + choice
    return np.where(spelt, ordinals, -1)


def _free_stretch(taken: NDArray[np.int64], low: int, high: int) -> tuple[int, int]:
    """The start and size of a stretch of range(low, high) that is clear of `taken` and of codes like them."""
    edges = np.concatenate([[low], taken[(taken >= low) & (taken < high)], [high]])
    widest = int(np.diff(edges).argmax())
    below, above = int(edges[widest]), int(edges[widest + 1])
    # Held-out people have codes too. They miss the stretch if it is no chance gap, and the new codes if it is vast.
    usual_gap = np.median(np.diff(taken)) if len(taken) > 1 else 1
    if above - below < max(16, min(50 * usual_gap, 1000 * len(taken))):
        return 0, 0
    # Coarse, inward ends give away neither neighbour.
    unit = 1 << ((above - below) // 8).bit_length() - 1
    start = (below // unit + 2) * unit
    return start, (above // unit - 1) * unit - start
