import pytest

from rowloom.tasks import sources


@pytest.fixture
def load(tmp_path):
    """Save `content` as a file and read its one table."""

    def load(content, suffix=".csv", formats=None, **options):
        path = tmp_path / f"t{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return sources.read(str(path), formats={"t": formats or {}}, **options).tables["t"].rows

    return load


@pytest.fixture
def copy_of(tmp_path):
    """The lines of the CSV copy of `rows`, after the trip through a DataFrame that a sample makes."""

    def copy_of(rows):
        back = sources.to_arrow(sources.to_frame(rows), rows.schema)
        sources.write_csv([back[:1], back[1:]], tmp_path / "copy.csv")
        return (tmp_path / "copy.csv").read_text(encoding="utf-8").splitlines()

    return copy_of
