"""Names, emails, addresses and text, put together from Faker's word lists a whole column at a time."""

import math
import re
import string
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowloom.tables.identifiers import headings
from rowloom.tables.identifiers.masks import MAX_ROOM, scatter
from rowloom.tables.schema import Kind, Name
from rowloom.tables.storage import stored


@stored("phrase")
@dataclass(frozen=True)
class Phrase:
    """A template whose {slots} name word lists."""

    template: str

    @classmethod
    def fit(cls, kind: Kind, name: Name, values: pa.Array) -> "Phrase":
        def mostly(pattern: str) -> bool:
            return bool(len(values)) and pc.mean(pc.match_substring_regex(values, pattern)).as_py() > 0.5

        if kind == Kind.EMAIL:
            return cls("{given_lower}.{family_lower}.{number}{number}@example.org")
        if kind == Kind.IP:
            # 240.0.0.0/4 is reserved and 2001:db8::/32 is for documentation, so neither is anybody's address.
            return cls("2001:db8::{hextet}:{hextet}:{hextet}" if mostly(":") else "{reserved}.{octet}.{octet}.{octet}")
        if kind == Kind.ADDRESS:
            return cls("{number} {family}-{family} {street}")
        if kind == Kind.TEXT:
            n_words = np.median(pc.count_substring(values, " ")) + 1 if len(values) else 0
            return cls("{Lorem}" + " {lorem}" * (int(np.clip(n_words, 5, 40)) - 1) + ".")
        # Plain Faker names are so common that some would be real customers'. Double-barrelled ones are not.
        if headings.GIVEN_NAME.search(headings.words(name)):
            return cls("{given}-{given}")
        if headings.FAMILY_NAME.search(headings.words(name)) or mostly(r"^\S+$"):
            return cls("{family}-{family}")
        return cls("{family}-{family}, {given} {initial}." if mostly(",") else "{given} {initial}. {family}-{family}")

    def make(self, entities: NDArray[np.int64], rng: np.random.Generator) -> pa.Array:
        """One phrase for each of the distinct `entities`; `rng` must start from the same state in every batch."""
        parts = re.split(r"\{(\w+)\}", self.template)
        slots = list(range(1, len(parts), 2))
        n_distinct = min(math.prod(len(_words(parts[slot])) for slot in slots), MAX_ROOM)
        while slots:
            # As many slots at a time as one ordinal can count through. The first group alone makes phrases distinct.
            sizes = np.cumsum([math.log2(len(_words(parts[slot]))) for slot in slots])
            group, slots = slots[: (sizes < 62).sum()], slots[(sizes < 62).sum() :]
            size = math.prod(len(_words(parts[slot])) for slot in group)
            ordinals = scatter(entities, size, rng)
            for slot in group:
                words = _words(parts[slot])
                ordinals, choice = np.divmod(ordinals, len(words))
                parts[slot] = words.take(choice)
        laps = entities // n_distinct
        suffixes = pc.if_else(laps > 0, pa.array(laps).cast(pa.string()), "")
        return pc.binary_join_element_wise(*parts, suffixes, "")

    def may_make(self, phrases: pa.Array) -> NDArray[np.bool_]:
        parts = re.split(r"\{(\w+)\}", self.template)
        pattern = "".join(
            f"(?:{'|'.join(_words(part).to_pylist())})" if i % 2 else re.escape(part) for i, part in enumerate(parts)
        )
        return np.array([re.fullmatch(rf"{pattern}\d*", phrase) is not None for phrase in phrases.to_pylist()], bool)


@cache
def _words(slot: str) -> pa.Array:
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
        "street": Addresses.street_suffixes,
        "lorem": Lorem.word_list,
        "Lorem": map(str.capitalize, Lorem.word_list),
        "number": map(str, range(100, 1000)),
        "octet": map(str, range(256)),
        "reserved": map(str, range(240, 255)),
        "hextet": map("{:x}".format, range(1, 2**12)),
    }
    return pa.array(sorted(set(lists[slot])))
