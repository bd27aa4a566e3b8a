"""A database server's URL, as SQLAlchemy takes it."""

from sqlalchemy import URL, make_url

from rowloom.tasks.locations import Url


def parts_of(url: Url, driver: str) -> URL:
    return make_url(f"server://{url.place}").set(driver, url.user, url.password, query=url.options)


def advice(message: str, url: Url, password_variable: str) -> str:
    """A driver's words on why it could not connect, on one line and without the password."""
    line = message.strip().partition("\n")[0].rstrip(". ")
    line = line.replace(url.password, "…") if url.password and len(url.password) > 3 else line
    return f"{line}. Give the password in {password_variable}." if "password" in line.lower() else f"{line}."
