"""S3 as a destination and as a source. All rows are made up."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers

from rowloom.errors import InputError
from rowloom.tasks import sources


def latest(bucket):
    folder = bucket.system.cat_file(f"{bucket.name}/out/latest").decode()
    return sources.read(f"{bucket.url}/out/{folder}/0.parquet").tables["0"].rows["x"].to_pylist()


def test_the_pointer_moves_last_and_a_failed_upload_is_cleared_away(bucket, publish, monkeypatch):
    url, kind = f"{bucket.url}/out/", type(bucket.system)
    publish.columns(url, x=[1])

    async def put_all_but_the_manifest(system, path, *arguments, put=kind._put_file, **options):
        if path.endswith("manifest.json"):
            raise OSError(28, "marker")
        await put(system, path, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left") as caught:
        patch.setattr(kind, "_put_file", put_all_but_the_manifest)
        publish.columns(url, x=[2])
    assert "marker" not in str(caught.value)
    assert latest(bucket) == [1] and publish.at(url).holds("night-1")
    publish.columns(url, x=[3])
    assert latest(bucket) == [3] and not publish.at(url).holds("night-1")
    stored = {path.split("/")[3] for path in bucket.system.find(f"{bucket.name}/out/snapshots") if path[-1] != "/"}
    assert stored == {"night-1", "night-3"}
    bucket.system.rm_file(f"{bucket.name}/out/snapshots/night-3/0.parquet")
    assert not publish.at(url).holds("night-3")


def test_what_is_not_the_pipelines_is_left_alone(bucket, publish, stranger):
    bucket.system.pipe_file(f"{bucket.name}/theirs/latest", b"theirs")
    with pytest.raises(InputError, match="did not create"):
        publish.columns(f"{bucket.url}/theirs", x=[1])
    publish.columns(f"{bucket.url}/out", x=[1])
    with pytest.raises(InputError, match="belongs to the pipeline 'shop'"):
        stranger.columns(f"{bucket.url}/out", x=[2])
    assert latest(bucket) == [1] and bucket.system.cat_file(f"{bucket.name}/theirs/latest") == b"theirs"


def test_a_folder_in_a_bucket_reads_as_it_does_on_disk(bucket, tmp_path, sqlite_file):
    sales = pa.table({"x": [1, 2], "shop": ["007", "a/b"]})
    pq.write_to_dataset(sales, (folder := tmp_path / "source") / "sales", ["shop"])
    (folder / "towns [new].csv").write_bytes("town;area\r\nKöln;1,5\r\n".encode("cp1252"))
    (folder / "broken.csv").write_text('"')
    (folder / "README.md").write_text("Made up.")
    sqlite_file.run("CREATE TABLE stock AS SELECT 3 AS x")
    sqlite_file.path.rename(folder / "stock.db")
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        bucket.system.put_file(str(path), f"{bucket.name}/in/{path.relative_to(folder)}")
    here, there = (sources.read(place, exclude=["broken"]) for place in (str(folder), f"{bucket.url}/in"))
    assert there == here and list(there.tables) == ["sales", "stock", "towns [new]"]
    assert sources.read(f"{bucket.url}/in/sales/").tables["sales"].rows.equals(here.tables["sales"].rows)
    with pytest.raises(InputError, match=rf"^{bucket.url}/in/broken\.csv"):
        sources.read(f"{bucket.url}/in")


def test_a_store_that_cannot_be_used_is_named_with_the_cause(bucket, publish, monkeypatch):
    def causes(url):
        for attempt in (lambda: sources.read(url), lambda: publish.at(url).check({})):
            with pytest.raises(InputError, match=f"{bucket.name}") as caught:
                attempt()
            assert "hunter2" not in str(caught.value)
            yield str(caught.value)

    assert all("does not exist" in cause for cause in causes(f"{bucket.url}-absent/x"))
    assert all("AWS_ variables" in cause for cause in causes(f"s3://ann:hunter2@{bucket.name}/x"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    assert all("permission denied" in cause for cause in causes(f"{bucket.url}/x"))
    monkeypatch.setattr(type(bucket.system), "retries", 1)
    with servers.unanswered_port() as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        assert all("does not answer" in cause for cause in causes(f"{bucket.url}/x"))
