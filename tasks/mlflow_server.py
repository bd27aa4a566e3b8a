"""MLflow's web interface on the store in the private state, behind a password."""

import base64
import hmac
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rowloom.tasks import home as homes
from rowloom.tasks import loopback

PORT = 5000


@contextmanager
def interface(home: Path) -> Iterator[Callable[[], str]]:
    """Start it. Yields a function that awaits it, and returns its address."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    with loopback.started(__name__, home / "mlflow.log", environment, PORT) as server:

        def wait() -> str:
            server.wait("/health", "MLflow's server")
            return server.url

        yield wait


def _guarded(app: Any, login: str) -> Any:
    """MLflow's own login needs a further package and a database of users."""
    from starlette.responses import Response

    expected = b"Basic " + base64.b64encode(login.encode())
    refusal = Response(status_code=401, headers={"WWW-Authenticate": 'Basic realm="rowloom"'})

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        is_known = hmac.compare_digest(dict(scope["headers"]).get(b"authorization", b""), expected)
        await (app if is_known or scope["path"] == "/health" else refusal)(scope, receive, send)

    return guard


def _serve(home: Path) -> None:
    from rowloom.tasks.tracking import local_store

    # This is how `mlflow server` tells its workers.
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = local_store(home)
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = str(home / "mlflow-artifacts")
    from mlflow.server.fastapi_app import create_fastapi_app

    # Its start-up hook removes the Docker containers of other MLflow servers' assistants.
    loopback.serve(_guarded(create_fastapi_app(), homes.login(home)), lifespan="off", ws="none")


if __name__ == "__main__":
    _serve(Path.cwd())
