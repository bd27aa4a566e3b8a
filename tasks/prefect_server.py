"""Prefect's embedded server, in a process of its own, for runs that name no other.

Prefect would start one itself, but only after it has been imported and while the caller waits. This one starts
while the caller loads its libraries, needs no free port to be guessed, and ends when the caller is killed.
"""

import gc
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from rowloom.errors import RowloomError

PATIENCE = 300
"""Seconds that the server may take to start. The first start builds its database."""


@contextmanager
def embedded(home: Path) -> Iterator[Callable[[], None]]:
    """Start the server, and point Prefect at it, which must not be imported yet. Yields a function that awaits it."""
    folder, login = home / "prefect", f"rowloom:{secrets.token_hex()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    # Two pipelines that share a home must not both build the database.
    starting = FileLock(folder / "start.lock", mode=0o600)
    starting.acquire()
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "server.log").open("w") as log:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        server = subprocess.Popen(
            [sys.executable, "-m", __name__, str(listener.fileno())],
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=folder,
            env=_server_environment(folder, login),
            # It outlives Ctrl-C long enough to record the interrupted run.
            start_new_session=True,
        )
    os.environ.update(PREFECT_HOME=str(folder), PREFECT_API_URL=url, PREFECT_API_AUTH_STRING=login)
    os.environ["no_proxy"] = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1"]))

    def wait() -> None:
        import httpx

        try:
            # The socket already listens, so this is answered as soon as the server is up.
            httpx.get(f"{url}/health", timeout=PATIENCE).raise_for_status()
        except httpx.HTTPError:
            raise RowloomError(f"Prefect's embedded server did not start. See {folder / 'server.log'}.") from None
        starting.release()

    with server:
        try:
            yield wait
        finally:
            if starting.is_locked:
                server.kill()
                starting.release()
            else:
                _deliver_records()


def check_named(home: Path) -> None:
    """Fail plainly if the server at PREFECT_API_URL does not answer."""
    os.environ.setdefault("PREFECT_HOME", str(home / "prefect"))
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            raise RowloomError(f"No Prefect server answers at PREFECT_API_URL ({type(problem).__name__}).")


def _server_environment(folder: Path, login: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return inherited | {
        "PREFECT_HOME": str(folder),
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    }


def _deliver_records() -> None:
    """Logs and task states travel in the background, and would be lost if the server stopped at once."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()
    time.sleep(1)


def _serve(descriptor: int) -> None:
    # Starting makes millions of objects that all stay alive, and searching them for garbage takes a fifth of the time.
    gc.set_threshold(500_000)
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error"))

    def stop_with_the_caller() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=stop_with_the_caller, daemon=True).start()
    server.run([socket.socket(fileno=descriptor)])
    # The database is closed by now, and freeing those objects would keep the caller waiting.
    os._exit(0)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
