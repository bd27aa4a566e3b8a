"""Numbers as people write them: 1,234.5 or 1.234,5, with a currency or unit, and (12) or 12- for minus twelve."""

import re
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.storage import stored

FORMATS = {
    "1,234.5": (".", ","),
    "1.234,5": (",", "."),
    "1 234.5": (".", " "),
    "1 234,5": (",", " "),
    "1'234.5": (".", "'"),
}
"""The decimal mark and the thousands separator that each `format` stands for."""

_MIN_MEASURES = 20
_AFFIXES = re.compile(
    r"[-+(]?(?P<prefix>[$€£¥₹] ?|(USD|EUR|GBP|CHF|JPY|INR|CAD|AUD) ?)?[-+(]?[\d.,' ]*\d[-)]?"
    r"(?P<suffix> ?[%$€£¥₹]| (°|[^\W\d])[\w/]{0,7})?\)?"
)


@stored("number-spelling")
@dataclass(frozen=True)
class NumberSpelling:
    """`places` is the number of decimals where every value has as many."""

    decimal: str = "."
    thousands: str = ""
    prefix: str = ""
    suffix: str = ""
    places: int | None = None

    def parse(self, texts: pa.Array) -> pa.Array:
        """Integers or floats, with null for each text that is spelt otherwise."""
        digits = self._digits(texts)
        if pc.any(pc.match_substring_regex(digits, r"[^-\d]")).as_py():
            return digits.cast(pa.float64())
        # As text, because a float cannot tell the largest int64 from the next number.
        fits = pc.less_equal(pc.ascii_lpad(pc.ascii_ltrim(digits, "-"), 40, "0"), f"{2**63 - 1:040}")
        fits = pc.and_(fits, pc.less_equal(pc.binary_length(digits), 40))
        return pc.if_else(fits, digits, None).cast(pa.int64())

    def write(self, values: pa.Array) -> pa.Array:
        if self.places is not None and pa.types.is_floating(values.type):
            texts = pa.array(
                [None if x is None else f"{x + 0.0:.{self.places}f}" for x in values.to_pylist()], pa.string()
            )
        else:
            texts = values.cast(pa.string())
        texts = pc.replace_substring(texts, ".", self.decimal)
        while self.thousands and pc.any(pc.match_substring_regex(texts, r"^-?\d{4}")).as_py():
            texts = pc.replace_substring_regex(texts, r"^(-?\d+)(\d{3})", rf"\1{self.thousands}\2")
        if self.prefix or self.suffix:
            texts = pc.replace_substring_regex(texts, "^(-?)(.+)", rf"\1{self.prefix}\2{self.suffix}")
        return texts

    def fitted(self, texts: pa.Array) -> "NumberSpelling":
        """This spelling, with the thousands separator only if `texts` use it, and their number of decimals."""
        digits = self._digits(texts).drop_null()
        places = pc.unique(pc.binary_length(pc.replace_substring_regex(digits, r"^-?\d*\.?", ""))).to_pylist()
        is_fixed = len(places) == 1 and not pc.any(pc.match_substring_regex(digits, "[a-zA-Z]")).as_py()
        is_grouped = pc.any(pc.match_substring_regex(_plain(texts), rf"\d[{self.thousands}]\d")).as_py()
        return replace(self, thousands=self.thousands * bool(is_grouped), places=places[0] if is_fixed else None)

    def _digits(self, texts: pa.Array) -> pa.Array:
        texts = _plain(texts)
        for affix in filter(None, (self.prefix.strip(), self.suffix.strip())):
            texts = pc.replace_substring_regex(texts, f" ?{re.escape(affix)} ?", "")
        texts = _substituted(texts, r"^\((.+)\)$|^(.*\d)-$", r"-\1\2")
        whole, mark, gap = r"\d+", re.escape(self.decimal), f"[{self.thousands}]"
        if self.thousands:  # The middle groups may have two digits, as in India.
            whole += rf"|[1-9]\d{{0,2}}({gap}\d{{3}})+|[1-9]\d?({gap}\d\d)+{gap}\d{{3}}"
        form = rf"^[-+]?((({whole})({mark}\d*)?|{mark}\d+)([eE][-+]?\d{{1,3}})?|(?i:inf|infinity))$"
        texts = pc.utf8_ltrim(pc.if_else(pc.match_substring_regex(texts, form), texts, None), "+")
        if self.thousands:
            texts = pc.replace_substring(texts, self.thousands, "")
        return pc.replace_substring(texts, self.decimal, ".")


def candidates(texts: pa.Array, declared: str | None = None) -> list[NumberSpelling]:
    """The spellings that the distinct `texts` may have; none for codes such as 0042, +4930123456 and 10.100.200.150."""
    if not declared and pc.any(pc.match_substring_regex(texts, r"^(0\d|\+\d{7})")).as_py():
        return []
    if not declared and pc.all(pc.match_substring_regex(texts[:1000], r"^([12]?\d?\d\.){3}[12]?\d?\d$")).as_py():
        return []
    matches = [_AFFIXES.fullmatch(text) for text in _plain(texts[:100]).to_pylist()]
    affixes = [(match["prefix"] or "", match["suffix"] or "") for match in matches if match]
    prefix, suffix = max(affixes, key=affixes.count, default=("", ""))
    # A few values with a word, such as "36 months", are labels.
    if not declared and len(texts) < _MIN_MEASURES and re.search(r"[^\W\d]", prefix + suffix):
        return []
    marks = [FORMATS[declared]] if declared else FORMATS.values()
    return [NumberSpelling(decimal, thousands, prefix, suffix) for decimal, thousands in marks]


def _plain(texts: pa.Array) -> pa.Array:
    """Without full-width digits, no-break spaces and typographic signs."""
    if pc.all(pc.string_is_ascii(texts)).as_py():
        return texts
    return _substituted(_substituted(pc.utf8_normalize(texts, "NFKC"), "[\u2212\u2013]", "-"), "\u2019", "'")


def _substituted(texts: pa.Array, pattern: str, replacement: str) -> pa.Array:
    # Matching is several times faster than replacing, and most columns have nothing to replace.
    if pc.any(pc.match_substring_regex(texts, pattern)).as_py():
        return pc.replace_substring_regex(texts, pattern, replacement)
    return texts
