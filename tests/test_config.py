import pytest

from rowloom import config
from rowloom.errors import InputError

BASE = "source: shop.sqlite\ndestination: out\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "rowloom.yaml").write_text(text, encoding=encoding)
    return config.parse(config.read(tmp_path / "rowloom.yaml"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_whole_file(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("SHOP_URL", "sqlite:///a: #b.db")
    settings = load(
        tmp_path,
        """
        name: shop
        source: ${SHOP_URL}
        destination: snapshots
        schedule: "0 2 * * *"
        generators: [forest, cascade]
        scale: 0.5
        cluster:
        tables:
          customers:
            key: []
            person: customer_id
            columns:
              no: {sensitive: yes}
              2024: {exclude: true}
              Größe: {kind: date, format: "%Y%m%d"}
          countries: {public: true}
          audit.log: {exclude: true}
        """,
        encoding,
    )
    customers = settings.table("customers")
    assert (settings.source, settings.scale, settings.cluster) == ("sqlite:///a: #b.db", 0.5, None)
    assert (customers.key, customers.person) == ((), ("customer_id",))
    assert customers.columns["no"].sensitive and customers.columns["Größe"].format == "%Y%m%d"
    assert settings.exclusions == ["audit.log", "customers.2024"]
    assert settings.table("countries").public and settings.table("other").key is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no settings"),
        ("source: a.csv", "destination is missing"),
        (BASE + "generater: forest", "generater: unknown key"),
        (BASE + "tables: {a: {columns: {b: {exlude: true}}}}", "tables.a.columns.b.exlude: unknown key"),
        (BASE + "tables: {a: {rules: [{b: c}]}}", "tables.a.rules.0: it should be a valid string"),
        (BASE + "tables: {a: {references: [{columns: [b]}]}}", "references.0.table is missing"),
        (BASE + "tables:\n  a: {exclude: true}\n  a: {accept: true}", "'a' is given twice"),
        (BASE + "tables: {a: {columns: {b: {exclude: }}}}", "exclude"),
        (BASE + "tables: {a: {public: true, person: [b]}}", "cannot be public"),
        (BASE + "tables: {a: {key: [b], columns: {b: {exclude: true}}}}", "part of the key"),
        (BASE + "tables: &loop {a: *loop}", "nested too deeply"),
        (BASE + "name: ../other", "name"),
        (BASE + "schedule: nightly", "schedule"),
        (BASE + "cluster: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("destination: out\nsource: [nosuchdb://ann:hunter2@/shop]", "source"),
        ("destination: out\nsource: 'nosuchdb://ann:hunter2@/shop", "not valid YAML at line 2"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_quoted(tmp_path, text, cause):
    with pytest.raises(InputError) as caught:
        load(tmp_path, text)
    assert cause in str(caught.value) and "hunter2" not in str(caught.value) and "\n" not in str(caught.value)
