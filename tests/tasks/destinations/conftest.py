import json
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowloom.tasks import home, locations, sources
from rowloom.tasks.destinations import Snapshot, TableFile, destination_at


class Publisher:
    """Publishes tables as they are, as one pipeline. `last` is the id of its last attempt."""

    def __init__(self, pipeline):
        self.pipeline, self.numbers, self.last = pipeline, count(1), None

    def at(self, url):
        return destination_at(locations.parse(url), self.pipeline)

    def __call__(self, url, *tables):
        """Returns the lines on what was left off."""
        self.last, files = f"night-{next(self.numbers)}", []
        (folder := self.pipeline.staging / self.last).mkdir()
        for number, table in enumerate(tables):
            pq.write_table(table.rows, path := folder / f"{number}.parquet")
            files.append(TableFile(table.name, path, table.key, table.unique, table.references, table.definition))
        manifest = {"snapshot": self.last, "tables": {file.name: {"files": [file.path.name]} for file in files}}
        (folder / "manifest.json").write_text(json.dumps(manifest))
        (folder / "report.html").write_text("<p>Made up.")
        return self.at(url).publish(Snapshot(self.last, files, folder / "manifest.json", folder / "report.html"))

    def copy(self, source, url, **options):
        return self(url, *sources.read(source, **options).tables.values())

    def columns(self, url, name="t", **columns):
        return self(url, sources.SourceTable(name, pa.table(columns)))


@pytest.fixture
def publish(tmp_path):
    with home.open_pipeline(tmp_path / "home", "shop") as pipeline:
        yield Publisher(pipeline)


@pytest.fixture
def stranger(tmp_path):
    with home.open_pipeline(tmp_path / "home", "other") as pipeline:
        yield Publisher(pipeline)
