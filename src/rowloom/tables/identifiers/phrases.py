"""Names, emails, addresses and text, put together from Faker's word lists a whole column at a time."""

import math
import re
import string
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowloom.tables.identifiers import headings
from rowloom.tables.identifiers.masks import MAX_ROOM, scatter
from rowloom.tables.schema import Kind, Name
from rowloom.tables.storage import stored

LONGEST_WORD = 30


@stored("phrase")
@dataclass(frozen=True)
class Phrase:
    """A template whose {slots} name word lists, of which only words of up to `longest` letters are used."""

    template: str
    longest: int
    is_upper: bool

    @classmethod
    def fit(cls, kind: Kind, name: Name, values: pa.Array, width: int | None) -> "Phrase":
        """Phrases for the distinct `values`, of at most `width` characters."""
        template = _template(kind, name, values[:10_000], width)
        is_upper = kind != Kind.IP and (pc.mean(pc.utf8_is_upper(values[:10_000])).as_py() or 0) > 0.5
        for phrase in (cls(template, longest, is_upper) for longest in range(LONGEST_WORD, 3, -1)):
            if not width or (phrase._width <= width and phrase._n_distinct >= min(20 * len(values), MAX_ROOM)):
                return phrase
        n_letters = min(width or 0, 24) - len(domain := "@example.org" * (kind == Kind.EMAIL and (width or 0) > 16))
        return cls("{letter}" * n_letters + domain, 1, is_upper)

    def make(self, entities: NDArray[np.int64], rng: np.random.Generator) -> pa.Array:
        """One phrase for each of the distinct `entities`; `rng` must start from the same state in every batch."""
        parts = self._parts
        slots = list(range(1, len(parts), 2))
        while slots:
            # As many slots at a time as one ordinal can count through. The first group alone makes phrases distinct.
            sizes = np.cumsum([math.log2(len(parts[slot])) for slot in slots])
            group, slots = slots[: (sizes < 62).sum()], slots[(sizes < 62).sum() :]
            size = math.prod(len(parts[slot]) for slot in group)
            ordinals = scatter(entities, size, rng)
            for slot in group:
                words = parts[slot]
                ordinals, choice = np.divmod(ordinals, len(words))
                parts[slot] = words.take(choice)
        laps = entities // self._n_distinct
        suffixes = pc.if_else(laps > 0, pa.array(laps).cast(pa.string()), "")
        phrases = pc.binary_join_element_wise(*parts, suffixes, "")
        return pc.utf8_upper(phrases) if self.is_upper else phrases

    def may_make(self, phrases: pa.Array) -> NDArray[np.bool_]:
        pattern = "".join(
            f"(?:{'|'.join(part.to_pylist())})" if i % 2 else re.escape(part) for i, part in enumerate(self._parts)
        )
        matches = re.compile(rf"{pattern.upper() if self.is_upper else pattern}\d*").fullmatch
        return np.array([matches(phrase) is not None for phrase in phrases.to_pylist()], bool)

    @property
    def _parts(self) -> list[Any]:
        """Text and word lists by turns."""
        parts = re.split(r"\{(\w+)\}", self.template)
        return [_words(part, self.longest) if i % 2 else part for i, part in enumerate(parts)]

    @property
    def _n_distinct(self) -> int:
        return min(math.prod(map(len, self._parts[1::2])), MAX_ROOM)

    @property
    def _width(self) -> int:
        parts = self._parts
        return sum(map(len, parts[::2])) + sum(pc.max(pc.utf8_length(words)).as_py() for words in parts[1::2])


def _template(kind: Kind, name: Name, values: pa.Array, width: int | None) -> str:
    def mostly(pattern: str) -> bool:
        return bool(len(values)) and pc.mean(pc.match_substring_regex(values, pattern)).as_py() > 0.5

    if kind == Kind.EMAIL:
        return "{given_lower}.{family_lower}.{number}{number}@example.org"
    if kind == Kind.IP:
        # 240.0.0.0/4 is reserved and 2001:db8::/32 is for documentation, so neither is anybody's address.
        return "2001:db8::{hextet}:{hextet}:{hextet}" if mostly(":") else "{reserved}.{octet}.{octet}.{octet}"
    if kind == Kind.ADDRESS:
        return "{number} {family}-{family} {street}"
    if kind == Kind.TEXT:
        n_words = np.median(pc.count_substring(values, " ")) + 1 if len(values) else 0
        return "{Lorem}" + " {lorem}" * (int(min(np.clip(n_words, 5, 40), (width or 320) // 8)) - 1) + "."
    # Plain Faker names are so common that some would be real customers'. Double-barrelled ones are not.
    if headings.GIVEN_NAME.search(headings.words(name)):
        return "{given}-{given}"
    if headings.FAMILY_NAME.search(headings.words(name)) or mostly(r"^\S+$"):
        return "{family}-{family}"
    return "{family}-{family}, {given} {initial}." if mostly(",") else "{given} {initial}. {family}-{family}"


@cache
def _words(slot: str, longest: int) -> pa.Array:
    # Imported here, since a table without identifiers should not wait for Faker.
    from faker.providers.address.en_US import Provider as Addresses
    from faker.providers.lorem.la import Provider as Lorem
    from faker.providers.person.en_US import Provider as People

    lists: dict[str, Iterable[str]] = {
        "given": People.first_names,
        "given_lower": map(str.lower, People.first_names),
        "family": People.last_names,
        "family_lower": map(str.lower, People.last_names),
        "initial": string.ascii_uppercase,
        "letter": string.ascii_lowercase,
        "street": Addresses.street_suffixes,
        "lorem": Lorem.word_list,
        "Lorem": map(str.capitalize, Lorem.word_list),
        "number": map(str, range(100, 1000)),
        "octet": map(str, range(256)),
        "reserved": map(str, range(240, 255)),
        "hextet": map("{:x}".format, range(1, 2**12)),
    }
    return pa.array(sorted({word for word in lists[slot] if len(word) <= longest}))
