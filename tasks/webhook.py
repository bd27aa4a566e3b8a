"""The webhook, which hears of whatever needs a person. Its URL is a secret, and its faults never change a run."""

import html
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from rowloom import config as configuration
from rowloom.errors import InputError

PAUSES, TIMEOUT = (1, 3), 5
"""Seconds before each further try, and for the receiver to answer."""
SHOWN = 3_000
"""Characters of a message that go into `text`. A chat would cut a longer one, and with it the code block's end."""


@dataclass
class Webhook:
    """Without a `url` nothing is sent. A failure may come before there is a `run`."""

    url: SecretStr | None
    pipeline: str
    run: str | None = None

    def send(self, event: str, message: str) -> bool:
        """Returns whether the receiver took it."""
        if not self.url:
            return False
        # In a code block no chat reads markup or mentions, and Slack wants these three characters escaped even there.
        block = html.escape(f"{self.pipeline}\n{message}"[:SHOWN].replace("`", "'"), quote=False)
        text = f"rowloom: {event}\n```\n{block}\n```"
        notice = {"text": text, "event": event, "pipeline": self.pipeline, "run": self.run, "message": message}
        if problem := _post(self.url, notice):
            print(f"rowloom: The webhook did not take the notice {event!r} ({problem}).", file=sys.stderr)
        return not problem


@contextmanager
def hearing_of_mistakes(file: Path) -> Iterator[None]:
    """A file with a mistake or an unset variable may still say where its webhook is."""
    try:
        yield
    except InputError as error:
        with suppress(InputError):
            settings = configuration.read(file, only={"name", "webhook"})
            config = configuration.parse(settings | {"source": "", "destination": ""})
            Webhook(config.webhook, config.name or str(file.absolute().parent)).send("failed", str(error))
        raise


def _post(url: SecretStr, notice: dict[str, str | None]) -> str:
    """Returns what went wrong, without the URL."""
    import httpx

    def is_discreet(record: logging.LogRecord) -> bool:
        return False

    # httpx logs each request's URL.
    (logger := logging.getLogger("httpx")).addFilter(is_discreet)
    try:
        for pause in (0, *PAUSES):
            time.sleep(pause)
            try:
                with httpx.stream("POST", url.get_secret_value(), json=notice, timeout=TIMEOUT) as answer:
                    problem = "" if answer.is_success else f"HTTP {answer.status_code}"
                if not answer.is_server_error and answer.status_code != httpx.codes.TOO_MANY_REQUESTS:
                    break
            except Exception as error:  # noqa: BLE001 (none may reach the run, and any may quote the URL)
                problem = type(error).__name__
        return problem
    finally:
        logger.removeFilter(is_discreet)
