"""Values planted in the source must turn up in nothing that a run writes."""

import logging
import re
import struct
import tempfile
import warnings
import zipfile

import pyarrow.parquet as pq
from flow_tables import members

TEXTS = ["Zorvik Quellmark", "quellmail.test", "plan-of-one-7f3a", "QX-77413-ZK", "her code is 8c1d"]
NUMBER = 987654.32


def planted(seed):
    rows = members(seed=seed)
    rows["name"] = [f"Zorvik Quellmark {number:04}" for number in range(len(rows))]
    rows["account_number"] = [f"QX-{77413 + number}-ZK" for number in range(len(rows))]
    rows["note"] = [f"She rang on day {number} to say that her code is 8c1d{number}" for number in range(len(rows))]
    # Nine holders each, so that some are trained on whatever the split.
    rows.loc[:8, "plan"] = "plan-of-one-7f3a"
    rows.loc[9:17, "spend"] = NUMBER
    return rows.astype({"plan": "category"})


def contents(path):
    """The file's bytes, and what those decode to where the format may compress them."""
    yield path.read_bytes()
    if path.suffix == ".parquet":
        table = pq.read_table(path)
        levels = [
            chunk.dictionary for column in table.columns for chunk in column.chunks if hasattr(chunk, "dictionary")
        ]
        yield repr([table.to_pydict(), table.schema.metadata, [level.to_pylist() for level in levels]]).encode()
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from map(archive.read, archive.namelist())


def markers_in(blobs, secret):
    markers = [text.encode() for text in [*TEXTS, secret, "987654", "987,654"]]
    markers += [struct.pack("<d", NUMBER), struct.pack("<d", round(NUMBER * 100))]
    return {marker for blob in blobs for marker in markers if marker in blob}


def test_no_marker_leaves_a_passing_a_refused_or_a_crashing_night(
    project, copier, prefect_home, monkeypatch, caplog, recwarn
):
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    from rowloom.generators import training

    def crash(frame, *arguments, **options):
        quoted = frame.sort_values("spend").tail(20).to_csv()
        warnings.warn(quoted, stacklevel=1)
        try:
            raise KeyError(quoted)
        except KeyError as cause:
            raise ValueError(quoted) from cause

    caplog.set_level(logging.INFO)
    (temporary := project.folder / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    source, nights = project.folder / "members.parquet", []
    for seed, options in enumerate([(), copier, ("--generator", "cascade")]):
        planted(seed).to_parquet(source)
        if seed == 2:
            monkeypatch.setattr(training, "train", crash)
        nights.append(project.run(source, *options))
    assert [night.status for night in nights] == [0, 4, 1]
    assert re.search(r"Training cascade on members failed: ValueError at modelling.py:\d+", nights[2].err)
    APILogWorker.drain_all()
    EventsWorker.drain_all()

    assert len(markers_in(contents(source), project.secret)) >= len(TEXTS) + 1
    said = [text.encode() for night in nights for text in (night.out, night.err, caplog.text)]
    said += [str(warning.message).encode() for warning in recwarn]
    assert not markers_in(said, project.secret)
    written = [path for folder in (project.folder, prefect_home) for path in folder.rglob("*") if path.is_file()]
    assert {"mlflow.db", "prefect.db", "arrays.npz", "report.html", "state.json"} <= {path.name for path in written}
    assert any(b"members failed: ValueError" in path.read_bytes() for path in prefect_home.glob("prefect.db*"))
    found = {path: markers_in(contents(path), project.secret) for path in written if path != source}
    assert {path: markers for path, markers in found.items() if markers} == {
        project.private / "secret": {project.secret.encode()}
    }
