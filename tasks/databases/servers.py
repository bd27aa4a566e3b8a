"""A database server's URL, as SQLAlchemy takes it, and why a connection to it failed."""

import re

from sqlalchemy import URL, make_url

from rowloom.errors import InputError, UnreachableError
from rowloom.tasks.locations import Url

_PASSING = re.compile(
    r"(?i)connection (refused|reset)|timeout expired|timed out|no route|unreachable|resolve host|name resolution|"
    r"closed the connection|lost connection|can't connect|too many (clients|connections)|connection slots|"
    r"starting up|shutting down|shutdown in progress|in recovery|not (yet )?accepting connections"
)
"""Drivers give no code for a failure to connect, only words."""


def parts_of(url: Url, driver: str) -> URL:
    return make_url(f"server://{url.place}").set(driver, url.user, url.password, query=url.options)


def refusal(message: str, url: Url, password_variable: str) -> InputError:
    """A driver's words on why it could not connect, on one line and without the password."""
    line = message.strip().partition("\n")[0].rstrip(". ")
    line = line.replace(url.password, "…") if url.password and len(url.password) > 3 else line
    advice = f" Give the password in {password_variable}." if "password" in line.lower() else ""
    return (UnreachableError if _PASSING.search(line) else InputError)(f"Cannot connect to {url}: {line}.{advice}")
