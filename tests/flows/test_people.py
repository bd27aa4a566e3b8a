"""A flat table in which each person has many rows, and no heading says whose they are."""

import pandas as pd
from flow_tables import payroll


def test_people_known_only_by_their_traits_are_counted_and_not_copied(shop):
    real = payroll(600, 12)
    assert "which makes 600 people. It passed" in shop.night(staff=real)
    made = pd.read_parquet(shop.latest / "staff.parquet")[["born", "height", "salary"]].drop_duplicates()
    assert 500 < len(made) < 700
    assert len(made.merge(real.drop_duplicates(list(made)))) <= 1


def test_a_flag_names_the_person_and_the_configuration_is_found_by_itself(shop):
    shop.load(staff=payroll(600, 12).assign(badge=lambda rows: rows.index % 300))
    result = shop("run", "--person", "staff.badge")
    assert result.status == 4 and "Table 'staff' has 300 people" in result.err
    assert "set `accept: true` for 'staff' under `tables` in rowloom.yaml" in result.err
    assert result.err.splitlines()[-1] == "  rowloom run --person staff.badge --accept staff"
