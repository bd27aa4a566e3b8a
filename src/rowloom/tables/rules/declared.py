"""A table's declared rules, held against the names and kinds of its columns."""

from collections.abc import Iterable, Mapping

from rowloom.errors import InputError
from rowloom.tables.rules.language import Comparison, NullTogether, Parts, Ref, Rule, Sum, leaves, parse
from rowloom.tables.schema import Kind, Name


def read_rules(
    texts: Iterable[str], table: str, kinds: Mapping[Name, Kind]
) -> tuple[tuple[Rule, ...], tuple[Rule, ...]]:
    """The rules among the table's own columns, and those that reach into other tables or compare keys."""
    names = {str(name): name for name in kinds}
    own: dict[Rule, None] = {}
    outer: dict[Rule, None] = {}
    for text in [texts] if isinstance(texts, str) else texts:
        place = f"Table {table!r}, rule {text!r}"

        def resolve(ref: Ref, place: str = place) -> Ref:
            if ref.table and (dotted := f"{ref.table}.{ref.column}") in names:
                return Ref(dotted)
            if ref.table not in ("", table):
                return ref
            if ref.column not in names:
                raise InputError(f"{place}: there is no column {ref.column!r}. Put double quotes around odd names.")
            return Ref(names[str(ref.column)])

        for rule in (parsed.renamed(resolve) for parsed in parse(text)):
            if not rule.refs:
                raise InputError(f"{place} names no column.")
            if _is_outer(rule, kinds):
                outer[rule] = None
            else:
                _check_kinds(rule, kinds, place)
                own[rule] = None
    return tuple(own), tuple(outer)


def _is_outer(rule: Rule, kinds: Mapping[Name, Kind]) -> bool:
    if any(ref.table for ref in rule.refs):
        return True
    if not isinstance(rule, Comparison):
        return False
    if any(isinstance(leaf, Sum) for side in (rule.left, rule.right) for leaf in leaves(side)):
        return True
    sides = (rule.left, rule.right)
    return rule.symbol == "!=" and all(isinstance(side, Ref) and not kinds[side.column].is_learnt for side in sides)


def _check_kinds(rule: Rule, kinds: Mapping[Name, Kind], place: str) -> None:
    if isinstance(rule, Parts) and (kinds[rule.refs[0].column] != Kind.DATE or rule.refs[0] in rule.refs[1:]):
        raise InputError(f"{place}: calendar() takes a date or a timestamp first, and then its parts.")
    for name in () if isinstance(rule, NullTogether) else (ref.column for ref in rule.refs):
        if not kinds[name].is_learnt:
            raise InputError(
                f"{place}: column {name!r} is of the kind {kinds[name].value!r}, so it is made anew. "
                "If it names nobody, set its kind to label."
            )
        if isinstance(rule, Comparison) and kinds[name] == Kind.LABEL:
            raise InputError(
                f"{place}: column {name!r} holds labels, which are not compared. "
                "fixed(a, b) keeps only the pairs of labels that the source has."
            )
