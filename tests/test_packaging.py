"""The package as users get it: built from its sdist, and installed outside the checkout."""

import ast
import json
import re
import sqlite3
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from contextlib import closing
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from examples import ROOT, examples
from programs import environment

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = {package: ROOT / folder for package, folder in PROJECT["tool"]["setuptools"]["package-dir"].items()}


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def as_a_user(folder, *command):
    variables = environment(HOME=str(folder / "user"), TMPDIR=str(folder / "tmp"), PYTHONPATH="")
    return run(*command, cwd=folder, env=variables)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, cwd=folder)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """The programs of a new environment, which borrows this one's libraries but not its editable install."""
    venv.create(folder := tmp_path_factory.mktemp("venv"), symlinks=True)
    run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", "--no-index", wheel)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin"


@pytest.fixture(scope="module")
def demo(installed, tmp_path_factory):
    """The working folder and result of a run with the embedded Prefect server and local Dask workers."""
    folder = tmp_path_factory.mktemp("demo")
    for name in ("user", "tmp"):
        (folder / name).mkdir()
    return folder, as_a_user(folder, installed / "rowloom", "demo")


def test_the_wheel_has_every_source_file_and_nothing_else(wheel):
    """A folder or template that is not listed works in an editable install, and is silently left out of the wheel."""
    sources = {
        "/".join([*package.split("."), *file.relative_to(folder).parts])
        for package, folder in FOLDERS.items()
        for file in folder.rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def names(requirements):
    return {re.match(r"[\w-]+", each)[0].lower().replace("_", "-") for each in requirements}


def test_every_library_that_is_imported_is_declared():
    project, providers = PROJECT["project"], packages_distributions()
    declared = names([*project["dependencies"], *project["optional-dependencies"]["neural"], "rowloom"])
    modules = {name for folder in FOLDERS.values() for file in folder.rglob("*.py") for name in imported(file)}
    assert [name for name in modules - sys.stdlib_module_names if not names(providers[name]) & declared] == []


def test_every_declared_library_is_pinned():
    project = PROJECT["project"]
    declared = names(project["dependencies"]).union(*map(names, project["optional-dependencies"].values()))
    assert declared <= names((ROOT / "constraints.txt").read_text().splitlines())


def test_the_demo_publishes_with_clean_output(demo):
    folder, result = demo
    assert result.stderr == ""
    learnt = [start for name in ("customers", "order_lines", "orders") for start in (f"{name}:", "  A person")]
    starts = ["The shop in", "Published", *learnt, "products:", "Report:", "Operator's"]
    lines = result.stdout.splitlines()
    assert len(lines) == len(starts) and all(map(str.startswith, lines, starts)), result.stdout
    assert "made up" in lines[0] and Path(lines[-2].removeprefix("Report: ")).exists()
    tables = json.loads((folder / "rowloom-demo/published/latest/manifest.json").read_text())["tables"]
    statuses = {name: (table["status"], table["rows"]) for name, table in tables.items()}
    assert (statuses["products"], statuses["customers"]) == (("public", 60), ("passed", 3_000))
    assert statuses["orders"][0] == statuses["order_lines"][0] == "passed"

    with closing(sqlite3.connect(folder / "rowloom-demo/.rowloom/prefect/prefect.db")) as prefect:
        assert prefect.execute("select state_type from flow_run").fetchall() == [("COMPLETED",)]
        states = dict(prefect.execute("select name, state_type from task_run"))
    assert {"ingest", "gate orders", "publish"} <= set(states) and set(states.values()) == {"COMPLETED"}
    assert not list((folder / "tmp").iterdir()) and not (folder / "user/.prefect").exists()


@pytest.mark.parametrize("example", [each for each in examples("python") if each.needs_the_demo], ids=str)
def test_the_examples_that_follow_the_demo_run(example, installed, demo):
    as_a_user(demo[0], installed / "python", "-c", example.text)
