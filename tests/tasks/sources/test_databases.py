"""What every database source does, and the types of each. All rows are made up."""

import datetime as dt
import uuid
from dataclasses import replace
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
import servers
from warehouse_tables import EVERY_TYPE, SHOP

from rowloom.errors import InputError, PassingError
from rowloom.tasks import locations, sources
from rowloom.tasks.databases import checks
from rowloom.tasks.locations import without_secrets
from rowloom.tasks.sources import Choice, Reference, alchemy, loose, reading, spool
from rowloom.tasks.sources import postgres as postgres_source
from rowloom.tasks.sources.catalog import Exclusions


@pytest.fixture(params=["postgres", "mariadb", "sqlite_file", "duckdb_file", "postgres through SQLAlchemy"])
def database(request, monkeypatch):
    found = request.getfixturevalue(request.param.split()[0])
    if "SQLAlchemy" in request.param:
        monkeypatch.delitem(reading.DATABASES, "postgresql")
    found.run(SHOP)
    return found


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


def only(source, **options):
    (table,) = sources.read(source, **options).tables.values()
    return table


def refusal(source, **options):
    with pytest.raises(InputError) as caught:
        sources.read(source, **options)
    assert caught.value.__cause__ is None and servers.PASSWORD not in str(caught.value)
    return str(caught.value)


def test_keys_and_constraints_are_reported(database):
    source = sources.read(database.url)
    bills, lines = source.tables["bills"], source.tables["a_lines"]
    assert (list(source.tables), source.skipped) == (["a_lines", "bills"], ("view large",))
    assert (bills.key, bills.unique, lines.key, lines.unique) == (("shop", "n"), (("code",),), ("id",), (("n", "qty"),))
    assert set(lines.references) == {
        Reference(("shop", "n"), "bills", ("shop", "n")),
        Reference(("under",), "a_lines", ("id",)),
    }
    assert [lines.definition.column(name).required for name in ("shop", "n", "qty")] == [True, True, False]
    (check,) = lines.definition.checks
    assert checks.translated(check, lines.definition.dialect, "tsql", ["qty"]) == "[qty] > 0"
    assert sorted(bills.rows.to_pylist(), key=str) == [
        {"shop": "a", "n": 1, "code": 7},
        {"shop": "b", "n": 1, "code": None},
    ]


def test_an_empty_table_has_the_types_of_a_full_one(database):
    full = sources.read(database.url).tables["a_lines"].rows
    database.run("DELETE FROM a_lines WHERE id = 1; DELETE FROM a_lines WHERE id = 2; DELETE FROM a_lines")
    assert sources.read(database.url).tables["a_lines"].rows.equals(full[:0])


def test_an_excluded_column_takes_its_keys_along(database):
    source = sources.read(database.url, exclude=["a_lines.n", "bills.code"], hidden=lambda _, column: column == "code")
    lines = source.tables["a_lines"]
    assert lines.rows.column_names == ["id", "shop", "qty", "under"] and not lines.unique
    assert [reference.table for reference in lines.references] == ["a_lines"]
    assert set(source.excluded) == {"a_lines.n", "bills.code"} and "code" in source.tables["bills"].rows.column_names


def test_tables_views_and_queries_are_chosen(database):
    query = "SELECT shop, count(*) AS n_lines FROM a_lines WHERE shop NOT LIKE '%:x' GROUP BY shop -- by shop\n;"
    source = sources.read(database.url, choice=Choice(include=("large", "bills"), queries={"totals": query}))
    assert (list(source.tables), source.skipped) == (["bills", "large", "totals"], ())
    assert sorted(source.tables["large"].rows["qty"].to_pylist()) == [2, 3]
    assert source.tables["totals"].rows.sort_by("shop").to_pydict() == {"shop": ["a", "b"], "n_lines": [1, 2]}


def test_a_wrong_choice_is_named(database):
    assert "no table or view 'bils'" in refusal(database.url, choice=Choice(include=("bils",)))
    assert "no schema 'sails'" in refusal(database.url, choice=Choice(schemas=("sails",)))
    assert "table 'q' cannot be read" in refusal(database.url, choice=Choice(queries={"q": "SELECT * FROM nowhere"}))


@pytest.mark.parametrize("query", ["DELETE FROM a_lines", "SELECT 1; DELETE FROM a_lines"])
def test_a_query_cannot_write(database, query):
    refusal(database.url, choice=Choice(queries={"q": query}))
    assert database.run("SELECT count(*) FROM a_lines") == [(3,)]


def test_a_function_that_writes_is_refused(postgres):
    postgres.run("CREATE SEQUENCE numbers")
    assert "read-only" in refusal(postgres.url, choice=Choice(queries={"q": "SELECT nextval('numbers')"}))
    assert postgres.run("SELECT is_called FROM numbers") == [(False,)]


def test_odd_names_stay_names(database):
    mark = "`" if database.url.startswith("mysql") else '"'
    table, names = 'x"; drop %s :y', ['a"b', "net.total", "Größe", "order", "50% `off`"]
    spelt = [mark + name.replace(mark, 2 * mark) + mark for name in (table, *names)]
    database.run(f"CREATE TABLE {spelt[0]} ({' integer, '.join(spelt[1:])} integer)")
    database.run(f"INSERT INTO {spelt[0]} VALUES (0, 1, 2, 3, 4)")
    read = only(database.url, choice=Choice(include=(table,)))
    assert (read.name, read.rows.to_pylist()) == (table, [{name: n for n, name in enumerate(names)}])


def test_all_tables_are_of_one_moment(server):
    server.run("CREATE TABLE a AS SELECT 1 AS x; CREATE TABLE b AS SELECT 1 AS x")
    url, sizes = locations.parse(server.url), []
    with (postgres_source if url.system == "postgresql" else alchemy).opened(url) as catalog:
        for _, load in catalog.entries(url, Choice(), Exclusions()):
            sizes.append(len(load().parts))
            server.run("INSERT INTO b VALUES (2)")
    assert sizes == [1, 1]


def test_a_table_cannot_be_emptied_before_its_turn(postgres):
    import psycopg

    postgres.run("CREATE TABLE a AS SELECT 1 AS x; CREATE TABLE b AS SELECT 1 AS x")
    with postgres_source.opened(locations.parse(postgres.url)) as catalog:
        next(catalog.entries("", Choice(), Exclusions()))
        with pytest.raises(psycopg.errors.LockNotAvailable):
            postgres.run("SET lock_timeout = 1; TRUNCATE b")


def test_batches_of_any_size_give_the_same_rows(database, monkeypatch):
    whole = sources.read(database.url).tables["a_lines"].rows
    monkeypatch.setattr(loose, "PART_CELLS", 5)
    monkeypatch.setattr(postgres_source, "PART_BYTES", 1)
    monkeypatch.setattr(spool, "BATCH_BYTES", 1)
    assert sources.read(database.url).tables["a_lines"].rows.equals(whole)


def test_sqlite_batches_of_different_types_are_joined(sqlite_file, monkeypatch):
    sqlite_file.run("CREATE TABLE t (a, b, c, d); INSERT INTO t VALUES (NULL, 1, 1, 'x'), (2, 0.5, 'one', x'00')")
    monkeypatch.setattr(loose, "PART_CELLS", 4)
    wanted = {"a": [None, 2], "b": [1.0, 0.5], "c": ["1", "one"], "d": [b"x", b"\0"]}
    assert only(sqlite_file.url).rows.to_pydict() == wanted


def test_schemas_are_chosen_and_only_clashing_names_are_qualified(postgres):
    postgres.run(
        "CREATE SCHEMA crm; CREATE SCHEMA sales; CREATE TABLE crm.people (id int PRIMARY KEY); "
        "CREATE TABLE sales.orders (who int REFERENCES crm.people) PARTITION BY LIST (who); "
        "CREATE TABLE sales.part PARTITION OF sales.orders DEFAULT; CREATE TABLE sales.people AS SELECT 1 AS x; "
        "INSERT INTO crm.people VALUES (1); INSERT INTO sales.orders VALUES (1)"
    )
    assert "['crm', 'public', 'sales'] with --schema" in refusal(postgres.url)
    both = sources.read(f"{postgres.url}?schema=crm", choice=Choice(schemas=("sales",))).tables
    assert list(both) == ["crm.people", "orders", "sales.people"]
    assert both["orders"].references == (Reference(("who",), "crm.people", ("id",)),)
    two = sources.read(postgres.url, choice=Choice(include=("crm.people", "sales.orders"))).tables
    assert two["orders"].references == (Reference(("who",), "people", ("id",)),)


def test_an_excluded_column_needs_no_privilege(postgres):
    reader = postgres.new_user()
    postgres.run(f"CREATE TABLE t AS SELECT 1 AS x, 'marker' AS pay; GRANT SELECT (x) ON t TO {reader.user}")
    assert "table 't' cannot be read: permission denied" in refusal(reader.url)
    assert only(reader.url, exclude=["t.pay"]).rows.to_pydict() == {"x": [1]}


def test_postgres_types(postgres):
    postgres.run(EVERY_TYPE.format(rows=12))
    table = only(postgres.url)
    types = {field.name: str(field.type) for field in table.rows.schema}
    assert [types[name] for name in ("id", "floor", "price", "ratio", "mass", "opens", "seen", "wait", "scores")] == [
        *("int64", "int16", "decimal128(12, 2)", "double", "float", "time64[us]"),
        *("timestamp[us, tz=Europe/Lisbon]", "duration[us]", "list<item: int32>"),
    ]
    assert table.rows["mood"].chunk(0).dictionary.to_pylist() == ["sad", "so'so", "glad", "never"]
    same = "id token visits batch price dose opted_in mood branch region born opens sent seen wait tags scores photo"
    assert [tuple(row.values()) for row in table.rows.select(same.split()).to_pylist()] == postgres.run(
        f"SELECT {same.replace(' ', ', ')} FROM everything"
    )
    assert table.rows["valid_to"][2].as_py() == dt.date(9999, 12, 31)
    assert set(table.rows["term"].to_pylist()) == {dt.timedelta(30), dt.timedelta(360)}
    assert checks.enumerated(table.definition) == {"mood", "moods", "plan"}
    assert [table.definition.column(name).width for name in ("email", "branch", "region")] == [40, 4, None]


def test_awkward_postgres_cells(postgres):
    postgres.run(
        "CREATE DOMAIN cents AS numeric(6, 2) NOT NULL; CREATE TYPE pair AS (a int, b int); "
        "CREATE TABLE t (first text, long numeric, owed cents, ends time, grid int[][], two pair, old timestamptz); "
        "INSERT INTO t VALUES (U&'\\FEFFa', 12345678901234567890, 'NaN', '24:00', '{{1},{2}}', (1, 2), '1800-01-01Z'); "
        "CREATE TABLE lone AS VALUES (NULL), (''), ('\\.'), (NULL); "
        f"ALTER DATABASE {postgres.name} SET DateStyle = 'German'"
    )
    tables = sources.read(postgres.url, formats={"t": {"first": "text"}}).tables
    assert tables["lone"].rows[0].to_pylist() == [None, "", "\\.", None]
    assert tables["t"].definition.column("owed").required
    assert [*tables["t"].rows.to_pylist()[0].values()] == [
        *("\ufeffa", Decimal(12345678901234567890), None, dt.time.max, '[["1"],["2"]]', "(1,2)"),
        dt.datetime(1800, 1, 1, tzinfo=dt.UTC).astimezone(ZoneInfo("Europe/Lisbon")),
    ]
    postgres.run("UPDATE t SET old = '0044-03-15 BC'")
    message = refusal(postgres.url)
    assert "column 'old' has a value beyond the range" in message and "44" not in message


def test_mariadb_types(mariadb):
    mariadb.run(
        "SET sql_mode = ''; CREATE TABLE t (big bigint unsigned, ok boolean, level tinyint(1), flag bit(1), "
        "price decimal(8, 2), mass double, tier enum('low', 'high'), code char(4), day date NOT NULL, "
        "seen datetime(6), opens time, took time, made year, token uuid, photo blob, never date, wishes set('a', 'b'));"
        "INSERT INTO t VALUES (18446744073709551615, 1, 5, 1, 1.5, 1e-9, 'high', '0042', '2024-01-31', "
        "'2024-01-31 09:30:00.25', '09:30', '-100:00', 2024, '00000000-0000-4000-8000-000000000001', x'00ff', NULL, "
        "'a,b'), (1, 0, 0, 0, 20, 1, 'low', '7', '0000-00-00', NULL, NULL, '01:00', NULL, NULL, NULL, NULL, '')"
    )
    rows = only(mariadb.url).rows
    assert [*rows.to_pylist()[0].values()] == [
        *(2**64 - 1, True, 5, True, Decimal("1.50"), 1e-9, "high", "0042", dt.date(2024, 1, 31)),
        *(dt.datetime(2024, 1, 31, 9, 30, 0, 250_000), dt.time(9, 30), dt.timedelta(hours=-100), 2024),
        *(uuid.UUID("00000000-0000-4000-8000-000000000001"), b"\0\xff", None, "a,b"),
    ]
    assert rows["day"][1].as_py() is None
    assert [rows[name].type for name in ("ok", "level", "flag", "price", "never")] == [
        *(pa.bool_(), pa.int8(), pa.bool_(), pa.decimal128(8, 2), pa.date32())
    ]
    assert rows["tier"].chunk(1).dictionary.to_pylist() == ["low", "high"]


def test_duckdb_types(duckdb_file):
    duckdb_file.run(
        "CREATE TABLE t AS SELECT 255::utinyint AS floor, 1.5::decimal(8, 2) AS price, "
        "'b'::enum('c', 'b') AS tier, 'infinity'::date AS ends, timestamptz '2024-06-01 12:00:00Z' AS seen, "
        "interval '1 year 2 days -00:00:01.5' AS wait, '00000000-0000-4000-8000-000000000001'::uuid AS token, "
        "'{\"a\": 1}'::json AS doc, [1, 2] AS list, {'a': 1} AS struct, [interval 1 day] AS waits, "
        "'\\x00'::blob AS photo"
    )
    rows = only(f"duckdb:///{duckdb_file.path}").rows
    assert [*rows.to_pylist()[0].values()] == [
        *(255, Decimal("1.50"), "b", dt.date(9999, 12, 31), dt.datetime(2024, 6, 1, 12, tzinfo=dt.UTC)),
        *(dt.timedelta(362, -1.5), uuid.UUID("00000000-0000-4000-8000-000000000001"), '{"a":1}', [1, 2], {"a": 1}),
        *('["1 day"]', b"\0"),
    ]
    assert (rows["floor"].type, rows["doc"].type, rows["tier"].type.ordered) == (pa.uint8(), pa.json_(), True)
    assert only(str(duckdb_file.path.rename(duckdb_file.path.with_name("shop.db")))).rows.equals(rows)


def test_a_cell_in_a_servers_error_is_not_quoted(postgres, duckdb_file):
    late = "CASE n WHEN 500000 THEN 'marker' ELSE '1' END"
    for each in (postgres, duckdb_file):
        each.run(f"CREATE TABLE t AS SELECT {late} AS x FROM generate_series(1, 500000) AS numbers (n)")
        message = refusal(each.url, choice=Choice(queries={"q": "SELECT x::integer FROM t"}))
        assert "table 'q' cannot be read" in message and "marker" not in message


@pytest.mark.parametrize(
    ("failing", "error", "cause"),
    [
        ("1 / (n - 9000)", InputError, "division by zero"),
        ("pg_terminate_backend(pg_backend_pid())::int", PassingError, "lost"),
    ],
)
def test_a_failure_part_way_gives_no_short_table(postgres, failing, error, cause):
    query = f"SELECT CASE n WHEN 9000 THEN {failing} ELSE n END AS x FROM generate_series(1, 90000) AS n"
    with pytest.raises(error, match=cause):
        sources.read(postgres.url, choice=Choice(queries={"q": query}))


def test_the_password_may_come_from_the_environment(server, monkeypatch):
    server.run("CREATE TABLE t AS SELECT 1 AS x")
    url = without_secrets(server.url)
    monkeypatch.setenv("ROWLOOM_SOURCE_PASSWORD", "hunter2")
    message = refusal(url)
    assert f"127.0.0.1:{server.port}/{server.name}" in message and "ROWLOOM_SOURCE_PASSWORD" in message
    assert "hunter2" not in message
    monkeypatch.setenv("ROWLOOM_SOURCE_PASSWORD", servers.PASSWORD)
    assert len(only(url).rows) == 1


def test_a_failure_to_connect_names_the_place_and_the_cause(server):
    with servers.unanswered_port() as port:
        message = refusal(replace(server, port=port).url)
    assert f"127.0.0.1:{port}" in message and "refused" in message
    assert "'absent'" in refusal(replace(server, name="absent").url).replace('"', "'").partition(": ")[2]
    assert "sslmod" in refusal(f"{server.url}?sslmod=require")


def test_a_missing_driver_is_named(mariadb):
    assert "its driver, cymysql, is not installed" in refusal(replace(mariadb, scheme="mysql+cymysql").url)


@pytest.mark.parametrize("suffix", [".duckdb", ".sqlite"])
def test_a_file_that_is_no_database_is_refused(tmp_path, suffix):
    (path := tmp_path / f"t{suffix}").write_text("marker,marker\n" * 1000)
    message = refusal(str(path))
    assert "it is not a" in message and "marker" not in message
