"""Which words are given names and which are ordinary ones, going by Faker's lists."""

import importlib
import re
from functools import cache
from itertools import chain
from typing import Any

from rowloom.tables.identifiers import headings

_NAME_LOCALES = ("en", "en_IN", "de_DE", "es_ES", "fr_FR", "it_IT", "nl_NL", "pl_PL", "pt_BR", "tr_TR")


@cache
def given_names() -> frozenset[str]:
    return frozenset(name.lower() for locale in _NAME_LOCALES for name in _provider(f"person.{locale}").first_names)


def has_ordinary_word(text: str) -> bool:
    """Whether `text` has a word of English, of trade or of the map that is no common name of a person."""
    return any(
        word in _ordinary() or word.removesuffix("s") in _ordinary() or headings.THING.search(word)
        for word in re.findall(r"[^\W\d_]{2,}", headings.words(text))
    )


@cache
def _ordinary() -> frozenset[str]:
    lorem, address, company, person = (
        _provider(f"{topic}.en_US") for topic in ("lorem", "address", "company", "person")
    )
    phrases = chain(
        *(lorem.word_list, *lorem.parts_of_speech.values(), *company.catch_phrase_words, *company.bsWords),
        *(address.countries, address.states, address.city_prefixes, _provider("job.en_US").jobs),
        (place[2] for place in _provider("geo").land_coords),
    )
    words = re.findall(r"[^\W\d_]+", " ".join(phrases).lower())
    return frozenset(words) - {name.lower() for name in chain(person.first_names, person.last_names)}


def _provider(name: str) -> Any:
    return importlib.import_module(f"faker.providers.{name}").Provider
