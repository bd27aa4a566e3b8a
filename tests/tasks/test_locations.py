"""No test here connects to anything."""

from pathlib import Path

import pytest

from rowloom.errors import InputError
from rowloom.tasks import home
from rowloom.tasks.destinations import check_apart
from rowloom.tasks.locations import DatabaseFile, locate, parse, without_secrets


@pytest.mark.parametrize("password", ["hunter2", "hunter2@x", "a/hunter2#?x", "x:hunter2", "x y=hunter2'"])
def test_a_password_is_read_as_it_was_pasted_and_never_shown(password):
    text = f"postgres://ann:{password}@db.example.org:6543/shop?sslmode=require&schema=a"
    url = parse(text)
    assert (url.user, url.password, url.options) == ("ann", password, {"sslmode": "require"})
    assert str(url) == "postgresql://db.example.org:6543/shop?schema=a" and "hunter2" not in repr(url)
    assert without_secrets(text) == "postgres://ann@db.example.org:6543/shop?sslmode=require&schema=a"


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("mysql://db.example.org/shop?password=hunter2&charset=utf8", "mysql://db.example.org/shop?charset=utf8"),
        ("mssql+pyodbc:///?odbc_connect=UID%3Dann%3BPWD%3Dhunter2", "mssql+pyodbc:///"),
        ("https://example.org/t.csv?v=1&X-Amz-Signature=hunter2", "https://example.org/t.csv?v=1"),
        ("s3://bucket/ann@example.org/t.csv", "s3://bucket/ann@example.org/t.csv"),
        ("postgresql://ann@[::1]:6543/shop", "postgresql://ann@[::1]:6543/shop"),
    ],
)
def test_secret_options_are_dropped_and_the_rest_is_kept(text, safe):
    assert without_secrets(text) == safe and "hunter2" not in str(parse(text))


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ann:12/hunter2@db.example.org/shop",
        "postgresql://ann:hunter2/shop",
        "postgresql://db.example.org:6543/shop?password=a@hunter2",
        "postgresql:/ann:hunter2@db.example.org/shop",
        "ann:hunter2@db.example.org/shop",
    ],
)
def test_a_url_that_could_be_misread_is_refused_unquoted(text):
    with pytest.raises(InputError) as caught:
        parse(text)
    assert "hunter2" not in str(caught.value)


def test_local_urls_are_paths(tmp_path):
    assert parse(locate("duckdb:///a%3F.db", tmp_path)) == DatabaseFile("duckdb", tmp_path / "a?.db")
    assert locate(f"file://{tmp_path}/a%20b", Path()) == str(tmp_path / "a b")


def test_a_pipelines_name_does_not_depend_on_the_login():
    def name(login, schema="a"):
        places = [parse(f"postgresql://{login}@db.example.org/shop{query}") for query in ("", f"?schema={schema}")]
        return home.default_name(*places, Path("/home"))

    assert name("ann:hunter2") == name("eve") != name("eve", "b") and name("eve").startswith("shop-")


@pytest.mark.parametrize(
    ("destination", "source", "is_apart"),
    [
        ("s3://bucket/in/out", "s3://bucket/in/", False),
        ("s3a://bucket", "s3://bucket/in/t.csv", False),
        ("s3://bucket/input", "s3://bucket/in", True),
        ("postgres://eve@db.example.org/shop?schema=a", "postgresql://db.example.org/shop?schema=b&schema=a", False),
        ("postgresql://db.example.org/shop?schema=chosen", "postgresql://db.example.org/shop", False),
        ("postgresql://db.example.org/shop", "postgresql://db.example.org/shop", True),
        ("/data/shop.db", "sqlite:////data/shop.db", False),
        ("/data/made.duckdb", "/data", False),
    ],
)
def test_a_destination_may_not_overlap_the_source(destination, source, is_apart):
    arguments = parse(destination), parse(source), ("chosen",), Path("/home")
    if is_apart:
        assert check_apart(*arguments) is None
    else:
        with pytest.raises(InputError, match="overlaps the source"):
            check_apart(*arguments)
