"""Made-up tables for the tests of databases."""

EVERY_TYPE = """
    CREATE TYPE mood AS ENUM ('sad', 'so''so', 'glad', 'never');
    CREATE TABLE everything (
        id bigint PRIMARY KEY,
        token uuid NOT NULL UNIQUE,
        email varchar(40) NOT NULL UNIQUE CHECK (email LIKE '%@%'),
        full_name varchar(18) NOT NULL,
        visits integer CHECK (visits >= 0),
        floor smallint NOT NULL,
        batch bigint,
        price numeric(12, 2) NOT NULL CHECK (price > 0),
        ratio numeric,
        fee money,
        mass real,
        dose double precision,
        opted_in boolean,
        mood mood NOT NULL CHECK (mood <> 'never'),
        plan varchar(5) NOT NULL CHECK (plan IN ('gold', 'basic')),
        branch char(4) NOT NULL,
        region text COLLATE "POSIX",
        born date,
        valid_to date NOT NULL,
        opens time,
        sent timestamp(0),
        seen timestamptz NOT NULL,
        ends timestamptz,
        wait interval,
        term interval year to month,
        origin inet,
        details jsonb,
        raw json,
        tags text[],
        scores integer[] NOT NULL,
        moods mood[],
        photo bytea,
        CHECK (born <= valid_to)
    );
    SELECT setseed(0.5);
    INSERT INTO everything SELECT
        2::numeric ^ 60 + n, md5(n::text)::uuid, 'zq' || n || '@quellmail.test', 'Zorvik Quell ' || n,
        nullif(n % 41, 7), n % 9, (ARRAY[9007199254740993, 9007199254740995, NULL])[n % 3 + 1],
        1 + random() * 900, trim_scale(round(random()::numeric, 3)),
        (n % 50 + 0.25)::money, (n % 300) / 10.0, 1e-9 * (1 + random()),
        (ARRAY[true, false, NULL])[n / 3 % 3 + 1], (ARRAY['sad', 'so''so', 'glad']::mood[])[n / 2 % 3 + 1],
        (ARRAY['gold', 'basic'])[n / 5 % 2 + 1], (ARRAY['0042', '0107'])[n / 7 % 2 + 1],
        (ARRAY['NA', '', NULL, E'two\\nlines, "quoted"'])[n / 4 % 4 + 1],
        date '1950-01-01' + (random() * 15000)::int,
        CASE WHEN n % 3 = 0 THEN 'infinity' ELSE date '2025-01-01' + (random() * 364)::int END,
        time '08:00' + n % 16 * interval '15 min', timestamp '2024-01-01' + random() * interval '300 days',
        date '2024-01-01' + (random() * 364)::int + time '09:00' + (random() * 28000)::int * interval '1 sec',
        CASE WHEN n % 4 = 0 THEN 'infinity' ELSE timestamptz '2025-01-01' + random() * interval '90 days' END,
        justify_hours((random() * 9000 - 500)::int * interval '1 min'),
        (ARRAY['1 mon', '1 year']::interval[])[n % 2 + 1],
        inet '198.51.0.0' + n, jsonb_build_object('marker', n), json_build_array('marker', n),
        ARRAY['marker', 'a "b", \\ ' || n, NULL], ARRAY[n, 2], ARRAY['sad']::mood[], ('marker' || n)::bytea
    FROM generate_series(1, {rows}) AS n
"""

SHOP = """
    CREATE TABLE bills (shop varchar(3), n integer, code integer UNIQUE, PRIMARY KEY (shop, n));
    CREATE TABLE a_lines (
        id integer PRIMARY KEY, shop varchar(3) NOT NULL, n integer NOT NULL, qty integer CHECK (qty > 0),
        under integer, UNIQUE (n, qty),
        FOREIGN KEY (shop, n) REFERENCES bills (shop, n), FOREIGN KEY (under) REFERENCES a_lines (id)
    );
    INSERT INTO bills VALUES ('a', 1, 7), ('b', 1, NULL);
    INSERT INTO a_lines VALUES (3, 'a', 1, 1, NULL);
    INSERT INTO a_lines VALUES (2, 'b', 1, 2, 3);
    INSERT INTO a_lines VALUES (1, 'b', 1, 3, 2);
    CREATE VIEW large AS SELECT id, qty FROM a_lines WHERE qty > 1;
"""
"""The same script suits every database."""


def definitions(database, schema, table):
    """A PostgreSQL table's columns and constraints, spelt so that those of two schemas compare."""
    with database.connect() as connection:
        connection.execute(f"SET search_path = {schema}")
        columns = connection.execute(
            "SELECT attname, format_type(atttypid, atttypmod), attnotnull, attcollation, "
            "ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = atttypid ORDER BY enumsortorder) "
            "FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            [table],
        ).fetchall()
        # The server spells a list of varchars in one way when it is typed, and in another when that is read back.
        constraints = connection.execute(
            "SELECT regexp_replace(pg_get_constraintdef(oid), '[()]|::text(\\[\\])?', '', 'g') "
            "FROM pg_constraint WHERE conrelid = %s::regclass AND convalidated ORDER BY 1",
            [table],
        ).fetchall()
    return columns, [constraint for (constraint,) in constraints]
