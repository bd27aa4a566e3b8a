"""Web servers on loopback, each in a process of its own that ends when its caller does, however that ends."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rowloom.errors import RowloomError

PATIENCE = 300
"""Seconds that a server may take to start. The first start builds its database."""


@dataclass
class Server:
    url: str
    log: Path
    is_up: bool = False

    def wait(self, page: str, name: str) -> None:
        import httpx

        try:
            # The socket already listens, so this is answered as soon as the server is up.
            httpx.get(self.url + page, timeout=PATIENCE, trust_env=False).raise_for_status()
        except httpx.HTTPError:
            raise RowloomError(f"{name} did not start. See {self.log}.") from None
        self.is_up = True


@contextmanager
def started(module: str, log: Path, environment: Mapping[str, str], port: int = 0) -> Iterator[Server]:
    """Run `module`, which calls `serve`, in the folder of its `log`. If `port` is in use it gets a free one."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener, log.open("w") as file:
        server = Server(f"http://127.0.0.1:{listener.getsockname()[1]}", log)
        process = subprocess.Popen(
            [sys.executable, "-m", module, str(listener.fileno())],
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=file,
            stderr=file,
            cwd=log.parent,
            env=environment,
            # It outlives Ctrl-C long enough to record the interrupted run.
            start_new_session=True,
        )
    with process:
        try:
            yield server
        finally:
            if not server.is_up:
                process.kill()


def serve(app: Any, **options: Any) -> None:
    """In the started process: serve an ASGI `app` on the inherited socket, and never return."""
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=5, **options))
    when_the_caller_ends(lambda: setattr(server, "should_exit", True))
    server.run([socket.socket(fileno=int(sys.argv[1]))])
    # Its database is closed by now, and freeing all its objects would keep the caller waiting.
    os._exit(0)


def when_the_caller_ends(stop: Callable[[], None]) -> None:
    """Standard input is a pipe from the caller, which the system closes even if that is killed."""

    def watch() -> None:
        os.read(0, 1)
        stop()

    threading.Thread(target=watch, daemon=True).start()
