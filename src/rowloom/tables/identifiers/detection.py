"""Which columns identify somebody, by their names and their content. When in doubt, a column is personal."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowloom.tables.cells import as_integers
from rowloom.tables.identifiers import headings
from rowloom.tables.identifiers.vocabulary import given_names, has_ordinary_word
from rowloom.tables.schema import CROWD, Kind, Name

SAMPLE = 400
"""How many distinct values stand for a column's content."""
FEW, MANY = 20, 100
"""Up to FEW distinct values are a list of choices. Above MANY, codes more likely name individuals than sorts."""

_EMAIL = r"[^\s@]+@[^\s@]+\.[^\W\d]{2,}"
_IPV4 = r"(\d{1,3}\.){3}\d{1,3}"
_FORMS = {
    Kind.EMAIL: _EMAIL,
    Kind.UUID: r"(?i)\{?[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\}?",
    Kind.IP: rf"(?i){_IPV4}(/\d+)?|([\da-f]{{1,4}}:){{7}}[\da-f]{{1,4}}|[\da-f:]*::[\da-f:]+",
    Kind.OPAQUE: r'(?s)\{\s*(".*)?\}|\[\s*(["{\[].*)?\]',
    Kind.PHONE: r"(\+\d[\d ()./-]{7,}|(\d{1,3}[ .-])?(\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})( ?x\d+)?",
    # Social security numbers, IBANs and MAC addresses.
    Kind.CODE: r"\d{3}-\d\d-\d{4}|[A-Z]{2}\d\d( ?[A-Z\d]){11,30}|([\da-fA-F]{2}[:-]){5}[\da-fA-F]{2}",
    Kind.ADDRESS: (
        r"(?is)\d+\w?,? .*\b(street|st|road|rd|avenue|ave|lane|ln|drive|dr|way|boulevard|blvd|court|ct|place|suite|"
        r"apt|rue)\b.*|.*(stra(ss|ß)e|str\.|weg|gasse|platz|straat|laan) \d+.*|.*, [A-Z]{2} \d{5}(-\d{4})?"
    ),
}
_DATE_OR_TIME = r"(\d{4}[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/. ](\d\d?|\w{3})[-/. ]\d{2,4}|\d\d?:\d\d)([T :].*)?"
_WORD = r"[^\W\d_]+(['’.-][^\W\d_]*)*"  # noqa: RUF001 (the curly apostrophe is meant)


@dataclass(frozen=True, eq=False)
class Profile:
    """The facts about a column that detection asks for, each worked out when it is first needed."""

    name: Name
    cells: pa.Array
    position: int

    def is_named(self, *patterns: re.Pattern[str]) -> bool:
        return any(pattern.search(self._words) for pattern in patterns)

    def share(self, pattern: str) -> float:
        """The share of the sampled distinct values that match `pattern` in full."""
        matches = re.compile(pattern).fullmatch
        return sum(matches(value) is not None for value in self.sample) / max(len(self.sample), 1)

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_large_string(self.cells.type))

    @property
    def can_identify(self) -> bool:
        return self.n_present > 0 and (self.is_text or self.integers is not None)

    @property
    def n_present(self) -> int:
        return int(len(self.cells) - self.cells.null_count)

    @property
    def n_distinct(self) -> int:
        return len(self.counts)

    @property
    def is_unique(self) -> bool:
        return self.n_distinct == self.n_present

    @property
    def is_key(self) -> bool:
        return self.n_distinct == len(self.cells)

    @property
    def is_varied(self) -> bool:
        """Whether the values are too many or too rare to be a list of choices."""
        return self.n_distinct > FEW or self.n_present < 2 * self.n_distinct

    @property
    def has_common_labels(self) -> bool:
        """Whether a short list of values covers a fair part of the rows, however long the tail behind it."""
        return bool((self.counts >= CROWD).sum() <= MANY) and self.common_share >= 0.2

    @property
    def common_share(self) -> float:
        return float(self.counts[self.counts >= CROWD].sum() / max(self.n_present, 1))

    @cached_property
    def integers(self) -> pa.Array | None:
        return as_integers(self.cells)

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return np.asarray(self._tally.field("counts"))

    @cached_property
    def sample(self) -> list[str]:
        distinct = self._tally.field("values")
        spread = np.linspace(0, len(distinct) - 1, min(SAMPLE, len(distinct))).astype(int)
        # The cut bounds the time that the patterns take, and keeps the end, where a document closes.
        texts = (str(value).strip() for value in distinct.take(spread).to_pylist())
        return [text if len(text) <= 300 else text[:280] + text[-20:] for text in texts if text]

    @cached_property
    def n_words(self) -> float:
        return float(np.median([len(value.split()) for value in self.sample] or [0]))

    @cached_property
    def _tally(self) -> pa.StructArray:
        cells = self.cells if self.integers is None else self.integers
        return pc.value_counts(getattr(cells, "storage", cells).drop_null())

    @cached_property
    def _words(self) -> str:
        return headings.words(self.name)


def identifier_kind(column: Profile, is_category: bool) -> Kind | None:
    """The kind of a text or integer column, or None if nothing sets it apart from a plain label or number."""
    kind = (_by_form(column) if column.is_text else None) or _by_personal_heading(column)
    if kind is None and _holds_card_numbers(column):
        return Kind.CODE
    if kind is None and column.is_text and holds_names(column):
        return Kind.NAME
    if kind is None and not is_category:
        kind = _by_id_heading(column) or (_by_variety(column) if column.is_text else _by_counting(column))
    # Somebody chose to make a short list a category, which removes the doubt.
    is_in_doubt = kind is None and column.is_text and (column.n_distinct > FEW or not is_category)
    return Kind.NAME if is_in_doubt and _may_hold_names(column) else kind


def person_column(kinds: Mapping[Profile, Kind]) -> tuple[Name, ...]:
    """The identifier that best tells whom a row is about, or none if each row has to stand for a person."""

    def rank(column: Profile, kind: Kind) -> int | None:
        is_id = kind in (Kind.KEY, Kind.UUID, Kind.CODE)
        if (is_id or kind == Kind.NAME) and column.is_named(headings.SUBJECT):
            return 0
        if column.is_named(headings.THIRD_PARTY, headings.SECRET) or not column.is_varied:
            return None
        if kind == Kind.EMAIL or (is_id and column.is_named(headings.WORKER, headings.LOGIN)):
            return 1
        if kind == Kind.PHONE or (is_id and column.is_named(headings.ACCOUNT)):
            return 2
        if kind == Kind.NAME and column.n_words > 1:
            return 3
        return 4 if (is_id or kind == Kind.IP) and not column.is_unique else None

    ranked = [
        # The more rows a column speaks for, the better; of two such, the finer is the person and the other a group.
        (column.n_present < len(column.cells) / 2, place, -column.n_distinct, column.position, column.name)
        for column, kind in kinds.items()
        if not kind.is_learnt and kind != Kind.OPAQUE and column.n_present and (place := rank(column, kind)) is not None
    ]
    return (min(ranked)[-1],) if ranked else ()


def _by_form(column: Profile) -> Kind | None:
    for kind, form in _FORMS.items():
        if column.share(form) >= 0.5 and not (kind == Kind.IP and column.is_named(headings.THING)):
            return kind
    if column.share(rf"(?s)(.*\s)?{_EMAIL}.*") >= 0.02:
        return Kind.EMAIL if column.is_named(headings.EMAIL) or column.n_words < 2 else Kind.TEXT
    return None


def _by_personal_heading(column: Profile) -> Kind | None:
    # Each heading needs content that fits it: a column `phone` may hold yes or no, and `account` a type of account.
    if column.is_named(headings.PHONE) and column.share(r"(\D*\d){7}.*") >= 0.5:
        return Kind.PHONE
    if column.is_named(headings.ACCOUNT) and column.share(r"(\D*\d){6}.*") >= 0.5:
        return Kind.CODE
    if column.is_named(headings.PERSON_ID) or (column.is_named(headings.PERSON_NUMBER) and column.is_varied):
        return Kind.KEY
    if column.is_named(headings.ACCOUNT) and column.is_varied and column.is_named(headings.ID, headings.NUMBERED):
        return Kind.KEY
    if not column.is_text:
        return Kind.KEY if column.is_named(headings.ONLY_PERSON) and column.n_distinct > MANY else None
    if column.is_named(headings.SECRET) or (column.is_named(headings.LOGIN) and column.n_words < 2):
        return Kind.CODE if column.n_distinct > 2 or column.is_varied else None
    if column.is_named(headings.GIVEN_NAME, headings.FAMILY_NAME, headings.FULL_NAME):
        return Kind.NAME
    if column.is_named(headings.ADDRESS) and (column.is_varied or column.share(r"(?s).*\d.*") >= 0.5):
        return Kind.EMAIL if column.is_named(headings.EMAIL) else Kind.ADDRESS
    if column.is_named(headings.PERSON, headings.ACCOUNT) and column.is_varied:
        return Kind.NAME if column.n_words > 1 else Kind.KEY
    if column.is_named(headings.ONLY_NAME) and column.is_varied:
        return Kind.NAME
    if column.is_named(headings.EMAIL) and column.is_varied:
        return Kind.EMAIL
    return None


def _by_id_heading(column: Profile) -> Kind | None:
    # A number between two codes is no code, or is another thing's.
    if not column.is_text and column.is_named(headings.POSTCODE) and not column.is_key:
        return Kind.LABEL
    if not column.is_text and column.is_named(headings.CODE) and column.common_share >= 0.9:
        return Kind.LABEL
    if column.is_named(headings.ID):
        if column.is_named(headings.THING):
            is_label = column.has_common_labels or column.n_present >= CROWD * column.n_distinct
        else:
            is_label = column.has_common_labels and column.n_distinct <= MANY
        return Kind.LABEL if is_label else Kind.KEY
    # A word that merely ends like an id, such as `paid`, may hold amounts that happen to be distinct.
    if column.is_named(headings.NUMBERED) and column.is_key and column.n_present >= FEW:
        return Kind.KEY if column.is_text or _is_dense(column, 10) or column.is_named(headings.SERIAL) else None
    return None


def _by_counting(column: Profile) -> Kind | None:
    """A first column that numbers the rows is their key, whatever it is called."""
    is_counter = column.position == 0 and column.n_present >= MANY and pa.types.is_integer(column.cells.type)
    return Kind.KEY if is_counter and column.is_key and _is_dense(column, 1.5) else None


def _is_dense(column: Profile, slack: float) -> bool:
    low, high = pc.min_max(column.integers).as_py().values()
    return bool(high - low < slack * column.n_distinct)


def _by_variety(column: Profile) -> Kind | None:
    is_sort = column.is_named(headings.THING) and not column.is_key
    if is_sort or not column.is_varied or column.share(_DATE_OR_TIME) >= 0.9:
        return None
    if column.is_named(headings.ANY_NAME) and not column.is_named(headings.THING) and not column.has_common_labels:
        return Kind.NAME
    if column.n_words >= (3 if column.is_named(headings.TEXT) else 8):
        return Kind.TEXT
    if column.has_common_labels or column.n_distinct <= FEW:
        return None
    if 2 * column.n_distinct > column.n_present:
        if column.n_words >= 3 or column.share(r"\D+\s\D+") >= 0.5:
            return Kind.TEXT
        return Kind.KEY if column.is_key and column.position == 0 else Kind.CODE
    is_code = column.share(r"(?=\S*\d)(?=\S*[A-Za-z])\S{5,}|[\d-]{7,}") >= 0.9
    return Kind.CODE if is_code and column.n_distinct > MANY else None


def _holds_card_numbers(column: Profile) -> bool:
    if not column.is_text and pc.max(column.integers).as_py() < 10**12:
        return False
    numbers = [digits for value in column.sample if re.fullmatch(r"\d{13,19}", digits := re.sub("[ -]", "", value))]
    return len(numbers) >= 5 and sum(map(_passes_luhn, numbers)) >= 0.8 * len(column.sample)


def _passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) * (1 + i % 2), 10)) for i, digit in enumerate(reversed(digits))) % 10 == 0


def holds_names(column: Profile) -> bool:
    """Whether most values are a few words, with a known given name first or after a comma or a title."""
    is_full = column.share(rf"{_WORD}(,? {_WORD}){{1,4}}") >= 0.7
    is_single = column.n_distinct > MANY / 2 and column.share(r"[^\W\d_]+") >= 0.9
    if not (is_full or is_single) or column.n_distinct < 3 or column.is_named(headings.THING):
        return False
    firsts = (re.sub(r"^(.*, )?((mr|mrs|ms|miss|dr)\.? )?", "", value.lower()).split(" ")[0] for value in column.sample)
    return sum(first in given_names() for first in firsts) >= (0.5 if is_full else 0.7) * len(column.sample)


def _may_hold_names(column: Profile) -> bool:
    """Whether the values look like names, in words that are unfamiliar, and the heading does not say what else."""
    if column.is_named(headings.THING, headings.SORT) or column.n_distinct < 5:
        return False
    are_capitalised = sum(text[0].isupper() for text in column.sample) >= 0.7 * len(column.sample)
    is_full = column.share(rf"{_WORD}(,? {_WORD}){{1,3}}( ?\d+)?") >= 0.7 and (
        are_capitalised or column.n_distinct > FEW
    )
    is_single = column.share(r"(?=.{4})" + _WORD) >= 0.7 and are_capitalised and column.n_distinct > FEW
    return (is_full or is_single) and sum(map(has_ordinary_word, column.sample)) < 0.35 * len(column.sample)
