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

from rowloom.tables.arrays import Ints
from rowloom.tables.crowds import headcount
from rowloom.tables.schema import CROWD
from rowloom.tables.storage import stored

MAX_LENGTH = 128
MAX_ROOM = 2**31
MAX_FORMS = 8
_CYCLE = 100
_CLASSES = (string.digits, string.ascii_uppercase, string.ascii_lowercase)
_ALPHABETS = (
    *_CLASSES,
    string.digits + "ABCDEF",
    string.digits + "abcdef",
    string.digits + string.ascii_uppercase,
    string.digits + string.ascii_lowercase,
    string.digits + string.ascii_uppercase + string.ascii_lowercase,
)


def scatter(indices: Ints, size: int, rng: np.random.Generator) -> Ints:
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
    def fit(cls, codes: pa.Array, owners: Ints, *, is_number: bool = False, is_phone: bool = False) -> "Mask":
        """Learn the commonest form of the distinct `codes`. `owners` has a person who holds each."""
        lengths = pc.binary_length(codes).to_numpy()
        usable = np.asarray(pc.ascii_is_printable(codes)) & (lengths > 0) & (lengths <= MAX_LENGTH)
        length = int(np.bincount(lengths[usable]).argmax()) if usable.any() else min(8, lengths.max(initial=0)) or 8
        usable &= lengths == length
        alphabets = _alphabets(_grid(codes.filter(usable), length), owners[usable])
        return cls.within(alphabets, codes, is_number=is_number, is_phone=is_phone)

    @classmethod
    def within(cls, alphabets: tuple[str, ...], codes: pa.Array, *, is_number: bool, is_phone: bool) -> "Mask":
        """Find room beside the real `codes`. A number has no leading zero, and a phone number begins 000 if it can."""
        length, lengths, size = len(alphabets), pc.binary_length(codes).to_numpy(), _counted(alphabets)[1]
        ordinals = _ordinals(_grid(codes.filter(lengths == length), length), alphabets)
        taken = np.sort(ordinals[ordinals >= 0])
        start, room = _free_stretch(taken, 0, size // 1000) if is_phone else (0, 0)
        if room < len(codes):
            start, room = _free_stretch(taken, size // 10 if is_number else 0, size)
        longest = int(np.clip(lengths.max(initial=0), length, MAX_LENGTH))
        return cls(alphabets, start, room, longest - length + 1, is_number)

    def make(self, entities: Ints, rng: np.random.Generator) -> pa.Array:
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


@stored("masks")
@dataclass(frozen=True, eq=False)
class Masks:
    """Text codes in each of the forms that a column often has. Successive codes take the forms in `turns`."""

    masks: tuple[Mask, ...]
    turns: Ints

    @classmethod
    def fit(cls, codes: pa.Array, owners: Ints, *, is_phone: bool, width: int | None) -> "Masks":
        every = len(codes) // 5000 + 1
        sample, holders = codes[::every], owners[::every]
        shapes = sample
        for characters, sign in (r"\d", "9"), ("[A-Z]", "A"), ("[a-z]", "a"):
            shapes = pc.replace_substring_regex(shapes, characters, sign)
        shape = pc.dictionary_encode(shapes).indices.to_numpy()
        counts = np.bincount(shape)
        common = [i for i in np.argsort(-counts)[:MAX_FORMS] if headcount(holders[shape == i]) >= CROWD]
        common = [i for i in common if counts[i] >= 0.02 * len(shape)]
        if len(common) > 1 and counts[common].sum() >= 0.8 * len(shape):
            forms = (Mask.fit(sample.filter(shape == i), holders[shape == i]).alphabets for i in common)
            masks = tuple(Mask.within(form, codes, is_number=False, is_phone=is_phone) for form in forms)
            is_roomy = all(mask.room >= 2 * every * counts[i] for mask, i in zip(masks, common, strict=True))
            if is_roomy and len({mask.alphabets for mask in masks}) == len(masks):
                ends = counts[common].cumsum() / counts[common].sum() * _CYCLE
                return cls(masks, np.searchsorted(ends, np.arange(_CYCLE) * 61 % _CYCLE + 0.5))
        mask = Mask.fit(codes, owners, is_phone=is_phone)
        if width and mask.room < 10 * len(codes) and len(mask.alphabets) + mask.overflow_digits > width:
            # Codes cannot grow longer, so they take letters where the real ones have none.
            alphabets = tuple(_ALPHABETS[-1] if alphabet.isalnum() else alphabet for alphabet in mask.alphabets)
            mask = Mask.within(alphabets, codes, is_number=False, is_phone=False)
        return cls((mask,), np.zeros(1, np.int64))

    def make(self, entities: Ints, rng: np.random.Generator) -> pa.Array:
        laps, places = np.divmod(entities, len(self.turns))
        parts = []
        for form, mask in enumerate(self.masks):
            is_form = self.turns == form
            ranks = (laps * is_form.sum() + is_form.cumsum()[places] - 1)[is_form[places]]
            # Codes that outgrow their forms could meet, but for a last digit of each form's own.
            last = pc.if_else((ranks >= min(mask.room, MAX_ROOM)) & (len(self.masks) > 1), str(form), "")
            parts.append(pc.binary_join_element_wise(mask.make(ranks, rng), last, ""))
        return pa.concat_arrays(parts).take(np.argsort(np.argsort(self.turns[places], kind="stable")))

    def may_make(self, codes: pa.Array) -> NDArray[np.bool_]:
        return np.any([mask.may_make(codes) for mask in self.masks], axis=0)


def _grid(codes: pa.Array, length: int) -> NDArray[np.uint8]:
    """The bytes of codes that are all `length` long, one code a row."""
    data = codes.cast(pa.binary(length)).buffers()[1] or b""
    return np.frombuffer(data, np.uint8)[: len(codes) * length].reshape(-1, length)


def _alphabets(grid: NDArray[np.uint8], owners: Ints) -> tuple[str, ...]:
    """What may stand at each position, going by the codes that have the commonest punctuation."""
    if not len(grid):
        return (string.digits,) * int(grid.shape[1])
    every = max(len(grid) // 5000, 1)
    grid, owners = grid[::every], owners[::every]
    punctuation = np.where(np.isin(grid, list(_ALPHABETS[-1].encode())), 0, grid)
    _, form, counts = np.unique(punctuation, axis=0, return_inverse=True, return_counts=True)
    grid, keep_letters = grid[form == counts.argmax()], headcount(owners[form == counts.argmax()]) >= CROWD
    alphabets = []
    for characters in grid.T:
        seen = np.bincount(characters, minlength=256) / len(grid)
        alphabet = next((alphabet for alphabet in _ALPHABETS if seen[list(alphabet.encode())].sum() > 0.97), None)
        # Digits that happen to be constant, such as leading zeros, are room for new codes.
        is_fixed = seen.max() == 1 and keep_letters and alphabet != string.digits
        alphabets.append(chr(seen.argmax()) if alphabet is None or is_fixed else alphabet)
    return tuple(alphabets)


def _counted(alphabets: tuple[str, ...]) -> tuple[list[int], int]:
    """The leading variable positions, as many as one int64 can count through, and the number of their spellings."""
    sizes = np.cumsum([np.log2(len(alphabet)) for alphabet in alphabets])
    counted = [position for position, alphabet in enumerate(alphabets) if len(alphabet) > 1 and sizes[position] < 62]
    return counted, math.prod(len(alphabets[position]) for position in counted)


def _ordinals(grid: NDArray[np.uint8], alphabets: tuple[str, ...]) -> Ints:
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


def _free_stretch(taken: Ints, low: int, high: int) -> tuple[int, int]:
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
