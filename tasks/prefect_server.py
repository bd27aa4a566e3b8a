"""Prefect's embedded server, in a process of its own, for runs that name no other and for `rowloom serve`.

Prefect would start one itself, but only after it has been imported and while the caller waits. This one starts
while the caller loads its libraries, needs no free port to be guessed, and ends when the caller is killed.
"""

import gc
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from rowloom.errors import RowloomError
from rowloom.tasks import loopback

PORT = 4200


@contextmanager
def embedded(home: Path, login: str | None = None) -> Iterator[Callable[[], str]]:
    """Start the server, and point Prefect at it, which must not be imported yet. Yields a function that awaits it.

    With a `login` it is one for people, with the web interface and the scheduler. That function returns its address.
    """
    (folder := home / "prefect").mkdir(mode=0o700, exist_ok=True)
    log, port = ("interface.log", PORT) if login else ("server.log", 0)
    environment = _server_environment(folder, login)
    # Two servers that share a home must not both build the database. After that, SQLite's own locks keep them apart.
    starting = FileLock(folder / "start.lock", mode=0o600)
    with starting, loopback.started(__name__, folder / log, environment, port) as server:
        login = environment["PREFECT_SERVER_API_AUTH_STRING"]
        os.environ.update(PREFECT_HOME=str(folder), PREFECT_API_URL=f"{server.url}/api", PREFECT_API_AUTH_STRING=login)
        os.environ["no_proxy"] = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1"]))

        def wait() -> str:
            server.wait("/api/health", "Prefect's embedded server")
            starting.release()
            return server.url

        try:
            yield wait
        finally:
            if server.is_up:
                _deliver_records()


def check_named(home: Path) -> None:
    """Fail plainly if the server at PREFECT_API_URL does not answer."""
    os.environ.setdefault("PREFECT_HOME", str(home / "prefect"))
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            raise RowloomError(f"No Prefect server answers at PREFECT_API_URL ({type(problem).__name__}).")


def _server_environment(folder: Path, login: str | None) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return inherited | {
        "PREFECT_HOME": str(folder),
        "PREFECT_SERVER_API_AUTH_STRING": login or f"rowloom:{secrets.token_hex()}",
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_ENABLED": str(bool(login)),
        # Whatever the port, and also through a tunnel.
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # By default it writes among the installed packages.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
    }


def _deliver_records() -> None:
    """Logs and task states travel in the background, and would be lost if the server stopped at once."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()
    time.sleep(1)


def _serve() -> None:
    # Starting makes millions of objects that all stay alive, and searching them for garbage takes a fifth of the time.
    gc.set_threshold(500_000)
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    loopback.serve(create_app(ephemeral=not get_current_settings().server.ui.enabled, final=True))


if __name__ == "__main__":
    _serve()
