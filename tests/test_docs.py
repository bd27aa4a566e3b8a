"""The manual's examples work. Those that follow `rowloom demo` run beside it, in test_packaging.py."""

import json
import re
import runpy
import shlex
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest
from examples import FENCE, PAGES, ROOT, examples

import rowloom
from rowloom import config
from rowloom.cli.main import rowloom as commands
from rowloom.expectations.privacy.check import Check
from rowloom.tasks.settings import check_settings

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_the_scripts_that_a_page_names_exist(page):
    for script in re.findall(r"\bbenchmarks/[\w/]+\.py", page.read_text()):
        assert (ROOT / script).exists(), script


def readers_own():
    """Made-up stand-ins for what the examples take to be at hand."""
    rng, n = np.random.default_rng(0), 1000
    frame = pd.DataFrame({"plan": rng.choice(["basic", "gold"], n), "age": rng.integers(18, 80, n)})
    small, x, y = frame[:100], frame[["age"]][:40], frame["plan"][:40]
    return {
        "rowloom": rowloom,
        "frame": frame,
        "frame_with_gaps": frame.assign(age=frame["age"].mask(frame.index < 10)),
        **dict.fromkeys(["census", "weather", "last_snapshot"], small),
        **dict.fromkeys(["x", "x_new", "x_few", "x_unlabelled"], x),
        **dict.fromkeys(["y", "y_few"], y),
    }


@pytest.fixture
def quick_networks(monkeypatch):
    from rowloom.generators.neural.tabdiff import fitting as tabdiff
    from rowloom.generators.neural.tabula import fitting as tabula

    for work in (tabdiff.WORK, tabula.WORK):
        monkeypatch.setitem(work, "normal", work["quick"])


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs an example that starts with these names, and returns those that it ends with."""
    monkeypatch.chdir(tmp_path)

    def run(example, names):
        Path("example.py").write_text(example.text)
        return runpy.run_path("example.py", names)

    return run


def is_a_check(example):
    return "CHECK =" in example.text


@pytest.mark.parametrize(
    "example", [each for each in examples("python") if not each.needs_the_demo and not is_a_check(each)], ids=str
)
@pytest.mark.usefixtures("quick_networks")
def test_python_runs(example, run):
    names = run(example, readers_own())
    if "gold = " in example.text:
        assert names["gold"]["spend"].mean() > 3 * names["rows"]["spend"].median()
        assert names["filled"].notna().all().all()


@pytest.mark.parametrize("example", list(filter(is_a_check, examples("python"))), ids=str)
def test_a_privacy_check_refuses_a_copy(example, run):
    from rowloom.expectations.privacy.checks import near
    from rowloom.expectations.privacy.evidence import Evidence
    from rowloom.expectations.privacy.gate import judge
    from rowloom.tables.codec import TableCodec
    from rowloom.tables.inference import infer_schema

    names = run(example, vars(near))  # what such a module imports
    check, real = names["CHECK"], pd.DataFrame(np.random.default_rng(0).random((1500, 4)))
    assert isinstance(check, Check) and check is not near.CHECK
    training, control, others = real[:500], real[500:1000], real[1000:]
    codec = TableCodec.fit(training, infer_schema(training), np.arange(500))
    for made, outcome in (training, "refused"), (others, "passed"):
        tests = list(check.run(Evidence(codec, training, control, made, b"secret")))
        assert judge(check, tests, 1e-5).outcome == outcome


@pytest.mark.parametrize("example", examples("yaml"), ids=str)
def test_yaml_is_a_configuration(example, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", example.text):
        monkeypatch.setenv(name, "https://example.org/")
    (file := tmp_path / "rowloom.yaml").write_text(example.text)
    check_settings(config.parse({"source": "shop.sqlite", "destination": "out"} | config.read(file)))


@pytest.mark.parametrize("example", examples("json"), ids=str)
def test_json_parses(example):
    assert json.loads(example.text)


def command_lines():
    for example in examples("sh", ""):
        for line in example.text.replace("\\\n", " ").splitlines():
            if match := re.match(r"[$ ]*(\S*/)?rowloom (.*)", line):
                yield pytest.param(match[2], id=f"{example}: {match[2][:30]}")


@pytest.mark.parametrize("line", list(command_lines()))
def test_command_lines_parse(line):
    name, *arguments = shlex.split(line, comments=True)
    commands.commands[name].make_context(name, arguments)


@each_page
def test_the_commands_and_options_in_the_text_exist(page):
    for name, rest in re.findall(r"`rowloom\s+([a-z]+)([^`]*)`", FENCE.sub("", page.read_text())):
        command = commands.commands[name]
        known = {
            word for each in command.get_params(click.Context(command)) for word in each.opts + each.secondary_opts
        }
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", rest)) <= known, name + rest
