"""`rowloom serve`: the web interfaces and a runner of the deployments, on one machine.

The command only guards a second process that does all this. Whichever of the two is killed, the other stops the rest.
"""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from filelock import FileLock, Timeout

from rowloom import config as configuration
from rowloom.config import Config
from rowloom.errors import InputError, RowloomError
from rowloom.tasks import home, loopback, mlflow_server, prefect_server
from rowloom.tasks.run import identify
from rowloom.tasks.step import without_cells
from rowloom.tasks.webhook import Webhook

RUNS_AT_ONCE = 2
"""One has the pipeline's lock, and the other waits for it or samples. Further ones wait in Prefect."""
HANDOVER = 10
"""Seconds to wait for an earlier `serve` of the pipeline, which may be stopping."""


def serve(file: Path) -> int:
    """Returns the exit status, once it is stopped."""
    _next_night(_read(file := file.absolute()))
    command = [sys.executable, "-m", __name__, str(file)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as host:
        try:
            with suppress(KeyboardInterrupt):
                host.wait()
            host.communicate()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(host.pid, signal.SIGKILL)
    home.delete_leftovers(home.locate(file.parent))
    if host.returncode < 0:
        raise RowloomError(f"Serving has stopped, as its process got {signal.Signals(-host.returncode).name}.")
    return host.returncode


def _read(file: Path) -> Config:
    return configuration.parse(configuration.read(file))


def _next_night(config: Config) -> datetime:
    example = '`schedule: "0 2 * * *"` runs every night at 02:00.'
    if not config.schedule:
        raise InputError(f"The configuration has no schedule to serve. {example}")
    try:
        return next(CronSim(config.schedule, datetime.now(ZoneInfo(config.timezone))))
    except (CronSimError, StopIteration) as error:
        raise InputError(
            f"The schedule is not valid cron: {str(error).lower() or 'it never runs'}. {example}"
        ) from None


def _host(file: Path) -> None:
    from rowloom.tasks import notices

    private, name = identify(config := _read(file), file.parent)
    with (
        notices.of_failure(Webhook(config.webhook, name)),
        without_cells("Serving"),
        suppress(KeyboardInterrupt),
        ExitStack() as stack,
    ):
        login = home.login(private)
        try:
            stack.enter_context(FileLock(private / f"{name}.served", timeout=HANDOVER, mode=0o600))
        except Timeout:
            raise RowloomError(f"Pipeline {name!r} is already being served.") from None
        # Prefect kills a cancelled run that takes over 30 seconds to end.
        stack.callback(home.delete_leftovers, private)
        lines = _start_interfaces(private, login, stack)
        # Prefect reads the server's address as it is imported.
        from prefect.runner import Runner

        from rowloom.flows import deployments

        runner, served = Runner(name=name, limit=RUNS_AT_ONCE), deployments.served(file, config, name)
        for deployment in served:
            runner.add_deployment(deployment)
        lines += [f"Deployments: {', '.join(deployment.full_name for deployment in served)}"]
        lines += [f"Serving {name}. Its next night is at {_next_night(config):%Y-%m-%d %H:%M %Z}. Ctrl-C stops it."]
        print(*lines, sep="\n", flush=True)
        asyncio.run(runner.start())


def _start_interfaces(private: Path, login: str, stack: ExitStack) -> list[str]:
    """Those that no variable names. Returns what to tell the user."""
    waits = {}
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        waits["MLflow"] = stack.enter_context(mlflow_server.interface(private))
    if os.environ.get("PREFECT_API_URL"):
        prefect_server.check_named(private)
    else:
        waits = {"Prefect": stack.enter_context(prefect_server.embedded(private, login))} | waits
    lines = [f"{name}: {wait()}" for name, wait in waits.items()]
    return lines + [f"Log in with the USER:PASSWORD in {private / home.LOGIN}"] * bool(waits)


if __name__ == "__main__":
    # Prefect's runner takes this signal over, and cancels its runs on it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    loopback.when_the_caller_ends(lambda: os.kill(os.getpid(), signal.SIGTERM))
    try:
        _host(Path(sys.argv[1]))
    except RowloomError as failure:
        print(f"rowloom: {failure}", file=sys.stderr)
        sys.exit(failure.exit_status)
