"""Real PostgreSQL, MariaDB, S3 and Dask servers on loopback, for tests and benchmarks. Their logins are made up."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

PASSWORD = "pw-5b1e-of-ann"
ACCESS_KEY = "made-up-key"
PATIENCE = 120


class NotInstalledError(Exception):
    pass


@dataclass(frozen=True)
class Database:
    """`process` is the id of the server's."""

    scheme: str
    port: int
    process: int
    name: str
    user: str = "ann"

    @property
    def url(self):
        return f"{self.scheme}://{self.user}:{PASSWORD}@127.0.0.1:{self.port}/{self.name}"

    def connect(self):
        """A connection on which each statement commits by itself."""
        login = {"host": "127.0.0.1", "port": self.port, "user": self.user, "password": PASSWORD, "autocommit": True}
        if self.scheme == "postgresql":
            import psycopg

            return psycopg.connect(dbname=self.name, **login)
        import pymysql

        return pymysql.connect(database=self.name, client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS, **login)

    def run(self, sql, parameters=None):
        """The rows that the statement gives. Without parameters it may be a script."""
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall()) if cursor.description else []

    def another(self):
        """A new, empty database on this server."""
        name = f"db_{secrets.token_hex(4)}"
        self.run(f"CREATE DATABASE {name}")
        return replace(self, name=name)

    def new_user(self):
        """This PostgreSQL database as a new role sees it, which has no privileges yet."""
        user = f"role_{secrets.token_hex(4)}"
        self.run(f"CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'")
        return replace(self, user=user)


@contextmanager
def postgres(*settings):
    # Debian keeps the server's programs off the PATH.
    programs = _program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
    with _workplace("postgres") as (folder, options):
        (folder / "password").write_text(PASSWORD)
        setup = ["-D", "data", "-U", "ann", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([programs / "initdb", *setup], check=True, **options)
        (port,) = free_ports(1)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", *settings]
        with _running(command, options, signal.SIGQUIT) as server:
            yield _answering(server, folder, "postgresql", port, "postgres")


@contextmanager
def mariadb():
    program = _program("mariadbd", "/usr/sbin")
    with _workplace("mysql") as (folder, options):
        common = ["--no-defaults", f"--datadir={folder / 'data'}", "--innodb-log-file-size=8M"]
        subprocess.run([_program("mariadb-install-db"), *common, "--skip-test-db"], check=True, **options)
        (folder / "users.sql").write_text(f"GRANT ALL ON *.* TO ann@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';")
        (port,) = free_ports(1)
        command = [program, *common, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder / 'socket'}"]
        command += ["--skip-name-resolve", f"--init-file={folder / 'users.sql'}", "--character-set-server=utf8mb4"]
        with _running(command, options, signal.SIGKILL) as server:
            yield _answering(server, folder, "mysql", port, "mysql")


@contextmanager
def seaweedfs():
    """Yields the environment that points an S3 client at it, and nowhere else."""
    program = _program("weed", Path(__file__).parents[1] / "build" / "seaweedfs" / "bin")
    with _workplace(None) as (folder, options):
        login = {"accessKey": ACCESS_KEY, "secretKey": PASSWORD}
        user = {"name": "ann", "credentials": [login], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        services = [f"{name}.port{kind}" for name in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        ports = dict(zip(services, free_ports(len(services)), strict=True))
        command = [program, "server", "-ip=127.0.0.1", "-master.telemetry=false", f"-dir={folder}", "-s3"]
        command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=1000", "-master.volumeSizeLimitMB=64"]
        command += ["-master.peers=none", "-volume.minFreeSpace=50MiB"]
        command += [f"-{name}.localSocket={folder / name}.socket" for name in ("s3", "filer")]
        command += [f"-{service}={port}" for service, port in ports.items()]
        with ExitStack() as stack, _running(command, options, signal.SIGKILL) as server:
            # No option moves these.
            for service, port in ports.items():
                stack.callback(Path(f"/tmp/seaweedfs-{service.split('.')[0]}-grpc-{port}.sock").unlink, missing_ok=True)
            _await(server, folder, lambda: socket.create_connection(("127.0.0.1", ports["s3.port"])).close())
            yield s3_environment(f"http://127.0.0.1:{ports['s3.port']}")


def s3_environment(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


def free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(closing(socket.create_server(("127.0.0.1", 0)))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def unanswered_port():
    """A port of our own on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def _program(name, *folders):
    if found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)])):
        return Path(found)
    raise NotInstalledError(f"the server program {name} is not installed; .ci/run installs it")


@contextmanager
def _workplace(account):
    """A server's folder, and the options to run it with. Databases refuse to run as root, and get `account`."""
    user = account if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="rowloom-server-") as name, Path(name, "log").open("w") as log:
        if user:
            shutil.chown(name, user)
        yield Path(name), {"cwd": name, "user": user, "stdout": log, "stderr": log}


@contextmanager
def _running(command, options, stop):
    with subprocess.Popen(command, **options) as server:
        try:
            yield server
        finally:
            server.send_signal(stop)


def _answering(server, folder, engine, port, name):
    database = Database(engine, port, server.pid, name)
    _await(server, folder, lambda: database.run("SELECT 1"))
    return database


def _await(server, folder, ask):
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return ask()
        except Exception as error:
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{(folder / 'log').read_text()}") from error
        time.sleep(0.1)


def dask_cluster(**options):
    from distributed import LocalCluster

    # Even with no dashboard, the scheduler would answer HTTP on every interface.
    hidden = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return LocalCluster(host="127.0.0.1", **hidden, **options)


def dask_worker(cluster, folder, *options):
    """The process of a worker with one thread, started as on another machine, in a `folder` of its own."""
    command = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--nthreads=1", "--no-nanny"]
    command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--local-directory=."]
    return subprocess.Popen([*command, *options], cwd=folder, stderr=subprocess.DEVNULL)
