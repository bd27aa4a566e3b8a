"""Runs that end before any service starts."""

import shlex
import shutil
from pathlib import Path

import pytest
from flow_tables import countries, members


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.csv --to out", "missing.csv does not exist"),
        ("empty.parquet --to out", "has no rows"),
        ("tiny.parquet --to out --accept tiny", "Table 'tiny' has 9 people, too few to learn from"),
        ("members.parquet", "--to DEST"),
        ("members.parquet --to out --efort quick", "--efort"),
        ("members.parquet --to out --effort huge", "no effort 'huge'"),
        ("members.parquet --to out --generator gan", "no generator 'gan'"),
        ("members.parquet --to out --scale -1", "scale: it should be greater than 0"),
        ("members.parquet --to out --scale nan", "scale"),
        ("members.parquet --to out --accept member", "no table 'member'"),
        ("members.parquet --to out --exclude members.mail", "'members.mail'"),
        ("members.parquet --to out --public members --accept members", "only one of"),
        ("orders.parquet --to out --public orders", "refers to people in column 'customer_id'"),
        ("members.parquet --to members.parquet", "overlaps the source"),
        ("members.parquet --to .", "overlaps the source"),
        ("members.parquet --to .rowloom/out", "overlaps the private state"),
        ("members.parquet --to empty.parquet", "not a folder"),
        ("members.parquet --to nosuchstore://out", "cannot publish to nosuchstore://"),
        ("nosuchdb://ann:hunter2@/shop --to out", "nosuchdb://"),
        ("members.parquet --to out --person age", "--person visits.patient_id"),
        ("members.parquet --to out --person members.badge", "no column 'badge'"),
        ("", "There is no rowloom.yaml here"),
        ("missing.yaml", "Cannot read missing.yaml"),
    ],
)
def test_bad_input_gets_one_line(offline, arguments, cause):
    for name, rows in {"members": members(), "empty": members()[:0], "tiny": members(9)}.items():
        rows.to_parquet(f"{name}.parquet")
    members().assign(customer_id=lambda rows: rows.index // 2).to_parquet("orders.parquet")
    result = offline("run", *arguments.split())
    assert (result.status, result.out) == (2, "")
    (line,) = result.err.splitlines()
    assert line.startswith("rowloom: ") and cause in line and "hunter2" not in line
    assert not Path("out").exists() and not list(Path().glob(".rowloom/**/staging"))


def test_bad_input_leaves_the_last_snapshot_alone(project):
    members(700).to_parquet("members.parquet")
    project.run("members.parquet", "--generator", "cascade")
    before, source = files_in("out"), Path("members.parquet")
    for spoil in (
        lambda: source.write_bytes(source.read_bytes()[:999]),
        lambda: members()[:0].to_parquet(source),
        source.unlink,
    ):
        spoil()
        assert project.run(source).status == 2
        assert before and files_in("out") == before


def test_a_decision_comes_with_the_whole_command(offline):
    (source := Path("my shop")).mkdir()
    members(300).to_parquet(source / "club's members.parquet")
    members(5, seed=1).drop(columns="member_id").to_parquet(source / "staff.parquet")
    countries().to_parquet(source / "countries.parquet")
    result = offline("run", source, "--to", "out", "--effort", "quick")
    assert result.status == 4
    command = shlex.split(result.err.splitlines()[-1])
    suggested = ["--accept", "club's members", "--public", "countries", "--exclude", "staff"]
    assert command == ["rowloom", "run", "my shop", "--to", "out", "--effort", "quick", *suggested]
    with pytest.raises(pytest.fail.Exception, match="a service was started"):
        offline(*command[1:])


@pytest.mark.parametrize("theirs", ["snapshots/holiday.jpg", "latest", "latest/members.parquet"])
def test_what_rowloom_did_not_create_is_not_overwritten(offline, theirs):
    members().to_parquet("members.parquet")
    Path("out", theirs).parent.mkdir(parents=True)
    Path("out", theirs).write_text("theirs")
    assert offline.run("members.parquet").status == 2
    assert files_in("out") == {Path("out", theirs): b"theirs"}


def test_a_destination_refuses_another_pipeline_and_a_lost_secret(project):
    countries().to_parquet("countries.parquet")
    arguments = ("countries.parquet", "--public", "countries")
    assert project.run(*arguments).status == 0
    other = project.run(*arguments, "--name", "other")
    assert other.status == 2 and "belongs to the pipeline 'shop'" in other.err

    (project.private / "secret").unlink()
    lost = project.run(*arguments)
    assert lost.status == 2 and "is missing or has changed" in lost.err

    shutil.rmtree(project.private)
    project.private.mkdir()
    (project.private / "secret").write_text("a new secret")
    renewed = project.run(*arguments)
    assert renewed.status == 2 and "another secret" in renewed.err
