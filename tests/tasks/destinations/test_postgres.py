"""What is particular to a PostgreSQL schema. All rows are made up."""

import pyarrow as pa
import pytest
from warehouse_tables import EVERY_TYPE, SHOP, definitions

from rowloom.errors import InputError, PassingError
from rowloom.tasks.databases.definitions import ColumnDefinition
from rowloom.tasks.destinations import postgres as postgres_destination
from rowloom.tasks.destinations import postgres_types
from rowloom.tasks.sources import Definition, SourceTable


def test_every_type_comes_back_and_a_view_on_all_of_them_goes_on_working(postgres, publish):
    postgres.run(EVERY_TYPE.format(rows=24))
    assert publish.copy(postgres.url, postgres.url) == []
    # The view depends on each column's type, and on the primary key too.
    postgres.run("CREATE VIEW mine AS SELECT * FROM synthetic.everything GROUP BY id")
    postgres.run("ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'")
    postgres.run("UPDATE everything SET mood = 'calm' WHERE floor = 1")
    assert publish.copy(postgres.url, postgres.url) == []
    assert definitions(postgres, "synthetic", "everything") == definitions(postgres, "public", "everything")
    assert postgres.run("SELECT t::text FROM mine t ORDER BY id") == postgres.run(
        "SELECT t::text FROM everything t ORDER BY id"
    )
    postgres.run("DROP TABLE everything; DROP TYPE mood")


def test_a_pipeline_with_few_privileges_keeps_grants_and_others_views(postgres, publish):
    pipeline, analyst = postgres.new_user(), postgres.new_user()
    postgres.run(SHOP)
    url = f"{pipeline.url}?schema=For Analysts"
    with pytest.raises(InputError, match="may not write there"):
        publish.at(url).check({})
    postgres.run(
        f'CREATE SCHEMA "For Analysts" AUTHORIZATION {pipeline.user}; CREATE SCHEMA AUTHORIZATION {analyst.user}'
    )
    publish.copy(postgres.url, url)
    pipeline.run(f'GRANT USAGE ON SCHEMA "For Analysts" TO {analyst.user}')
    pipeline.run(f'GRANT SELECT ON "For Analysts".a_lines TO {analyst.user}')
    analyst.run('CREATE VIEW sold AS SELECT sum(qty) FROM "For Analysts".a_lines')
    postgres.run("UPDATE a_lines SET qty = 10 * qty; ALTER TABLE a_lines ADD more integer, DROP under")
    assert publish.copy(postgres.url, url) == []
    assert analyst.run("SELECT * FROM sold") == [(60,)]
    assert definitions(postgres, '"For Analysts"', "a_lines") == definitions(postgres, "public", "a_lines")


@pytest.mark.parametrize("change", [{"name": "other", "x": [2]}, {"y": [2]}, {"x": ["retyped"]}])
def test_a_change_that_would_break_a_view_names_it_and_changes_nothing(postgres, publish, change):
    publish.columns(postgres.url, x=[1])
    postgres.run("CREATE VIEW mine AS SELECT x FROM synthetic.t")
    with pytest.raises(InputError, match=r"view public\.mine"):
        publish.columns(postgres.url, **change)
    assert postgres.run("SELECT * FROM mine") == [(1,)]


def test_rows_that_would_be_deleted_with_ours_are_kept(postgres, publish):
    table = SourceTable("t", pa.table({"x": [1]}), ("x",))
    publish(postgres.url, table)
    postgres.run("CREATE TABLE notes (x bigint REFERENCES synthetic.t ON DELETE CASCADE); INSERT INTO notes VALUES (1)")
    with pytest.raises(InputError, match=r"public\.notes has a foreign key"):
        publish(postgres.url, table)
    assert postgres.run("SELECT * FROM notes") == [(1,)]


def test_a_change_of_columns_waits_only_so_long_for_readers(postgres, publish, monkeypatch):
    monkeypatch.setattr(postgres_destination, "LOCK_PATIENCE", "10ms")
    publish.columns(postgres.url, x=[1])
    with postgres.connect() as reader:
        reader.execute("BEGIN; SELECT * FROM synthetic.t")
        publish.columns(postgres.url, x=[2])
        with pytest.raises(PassingError, match="lock timeout"):
            publish.columns(postgres.url, x=[3], y=[3])
    assert postgres.run("SELECT * FROM synthetic.t") == [(2,)]


def test_a_type_that_is_missing_or_does_not_fit_becomes_text(postgres, publish):
    types = {"net": "cidr", "place": "public.geometry", "span": "int4range"}
    definition = Definition("postgresql", {name: ColumnDefinition(type_) for name, type_ in types.items()})
    rows = pa.table({"net": ["marker"], "place": ["marker"], "span": ["[1,2)"]})
    assert publish(postgres.url, SourceTable("t", rows, definition=definition)) == [
        "Table 't' is published without the type of 'net': the rows do not fit it.",
        "Table 't' is published without the type of 'place': this server lacks it.",
    ]
    assert [column[1] for column in definitions(postgres, "synthetic", "t")[0]] == ["text", "text", "int4range"]


def test_mariadb_definitions_become_those_of_postgres(mariadb, postgres, publish):
    mariadb.run(
        "CREATE TABLE t (id int unsigned PRIMARY KEY, tier enum('low', 'high') NOT NULL, code varchar(4), "
        "price decimal(8, 2) CHECK (price > 0 AND code IN ('0042'))); INSERT INTO t VALUES (1, 'low', '0042', 1.5)"
    )
    assert publish.copy(mariadb.url, postgres.url) == []
    columns, constraints = definitions(postgres, "synthetic", "t")
    assert [(type_, required, labels) for _, type_, required, _, labels in columns] == [
        ("bigint", True, []),
        ("t_tier_enum", True, ["low", "high"]),
        ("character varying(4)", False, []),
        ("numeric(8,2)", False, []),
    ]
    assert constraints == ["CHECK price > 0::numeric AND code = '0042'", "PRIMARY KEY id"]


def test_a_connection_that_is_lost_while_publishing_leaves_the_old_rows_for_another_try(postgres, publish, monkeypatch):
    publish.columns(postgres.url, x=[1])

    def cut_off(*arguments, copy_text=postgres_types.copy_text):
        postgres.run(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'rowloom'"
        )
        return copy_text(*arguments)

    with monkeypatch.context() as patch, pytest.raises(PassingError, match="connection was lost"):
        patch.setattr(postgres_types, "copy_text", cut_off)
        publish.columns(postgres.url, x=[2])
    assert postgres.run("SELECT * FROM synthetic.t") == [(1,)]
    publish.columns(postgres.url, x=[3])
    assert postgres.run("SELECT * FROM synthetic.t") == [(3,)]
