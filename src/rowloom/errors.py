"""The errors that users are meant to read. Each carries its exit status, and none quotes a cell."""


class RowloomError(Exception):
    """A failure with a message fit for a log."""

    exit_status = 1


class InputError(RowloomError, ValueError):
    """Bad input or configuration."""

    exit_status = 2


class PassingError(RowloomError):
    """A fault that may be gone in a moment, such as a lost connection. The step that meets it is tried again."""


class UnreachableError(PassingError, InputError):
    """A server does not answer: it is down for a while, or its address is wrong."""


class ContractError(RowloomError):
    """The source broke its contract."""

    exit_status = 3


class RefusedError(RowloomError):
    """The privacy gate refused a table."""

    exit_status = 4


class DecisionError(RowloomError):
    """A table cannot be published until the user says how to treat it."""

    exit_status = 4


class FewRowsWarning(UserWarning):
    """A condition was met, but few real rows stand behind the result."""
