"""How many people it takes for the gate's tests to mean something."""

MIN_PEOPLE = 500
MIN_CONTROL = 60
FINE_PEOPLE = 12_000
"""Below this, a pass is labelled coarse."""


def too_small(people: int, control_people: int) -> bool:
    """Whether a table must be accepted by name before it is published. `people` includes the control people."""
    return people < MIN_PEOPLE or control_people < MIN_CONTROL


def rounded(count: int) -> int:
    """A size as reports give it: two significant digits, and no finer than tens."""
    return round(count, min(-1, 2 - len(str(count))))
