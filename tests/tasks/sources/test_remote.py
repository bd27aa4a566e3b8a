"""Files that fsspec reaches. S3 is tested with the bucket as a destination."""

import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rowloom.errors import InputError
from rowloom.tasks import sources
from rowloom.tasks.sources import Choice

TOWNS = "town,area\nKiel,1.5\n"


@pytest.fixture
def site(tmp_path):
    (tmp_path / "my towns.csv").write_text(TOWNS)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_signed_link_is_read_and_its_signature_is_not_shown(site):
    tables = sources.read(f"{site}/my%20towns.csv?signature=hunter2").tables
    assert tables["my towns"].rows.to_pydict() == {"town": ["Kiel"], "area": [1.5]}
    with pytest.raises(InputError) as caught:
        sources.read(f"{site}/absent.csv?signature=hunter2")
    assert str(caught.value) == f"{site}/absent.csv cannot be read: it does not exist."


def test_tables_are_chosen_among_the_files_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("data/towns.csv", TOWNS)
        archive.writestr("data/broken.csv", '"')
    url = f"zip://data::{tmp_path}/export.zip"
    assert list(sources.read(url, choice=Choice(include=("towns",))).tables) == ["towns"]
    with pytest.raises(InputError, match=r"no table 'town'\. Its tables are \['broken', 'towns'\]"):
        sources.read(url, choice=Choice(include=("town",)))
    with pytest.raises(InputError, match="is no database"):
        sources.read(url, choice=Choice(queries={"q": "SELECT 1"}))


def test_a_missing_file_system_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(InputError, match=r"driver is not installed.*gcsfs"):
        sources.read("gs://made-up/t.csv")
