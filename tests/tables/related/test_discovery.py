import numpy as np
import pandas as pd
import pytest
from related_tables import refers, relate

from rowloom.errors import InputError
from rowloom.tables.related.discovery import foreign_keys

IDS = np.arange(1, 41)
CODES = [f"{a}{b}X" for a in "ABCDE" for b in "ABCDEFGH"]


def found(**tables):
    return {str(key): key.parent for key in foreign_keys({n: pd.DataFrame(t) for n, t in tables.items()}, {}, [])}


def test_keys_are_found_by_name_or_by_text_values():
    orders = {"id": IDS, "customer_id": IDS % 9 + 1, "quantity": IDS % 5 + 1, "origin": CODES[:4] * 10}
    keys = found(customers={"id": IDS}, airports={"faa": CODES}, orders=orders)
    assert keys == {"orders.customer_id": "customers", "orders.origin": "airports"}


def test_a_key_is_found_though_its_table_has_a_prefix_and_its_type_differs():
    keys = found(
        dim_customers={"customer_id": IDS}, fct_orders={"order_id": IDS, "customer_id": (IDS % 9 + 1).astype(str)}
    )
    assert keys == {"fct_orders.customer_id": "dim_customers"}


def test_of_two_tables_with_one_key_the_one_that_it_is_named_after_is_the_parent():
    assert found(details={"user_id": IDS, "age": IDS}, users={"user_id": IDS}) == {"details.user_id": "users"}


def test_a_table_may_refer_to_itself():
    assert found(staff={"id": IDS, "manager_id": IDS // 5 + 1}) == {"staff.manager_id": "staff"}


def test_unrelated_tables_have_no_keys():
    table = {"id": IDS, "age": IDS % 9 + 1, "plan": ["a", "b", "c", "d"] * 10}
    assert found(north=table, south=table) == {}
    assert found(customers={"id": IDS}, orders={"customer_id": IDS + 1000}) == {}


def test_tables_about_the_same_people_share_them_though_none_lists_them():
    ids = np.arange(600)
    group = relate(
        {"orders": pd.DataFrame({"customer_id": ids % 90}), "tickets": pd.DataFrame({"customer_id": ids % 70})}
    )
    people = group.people(b"secret")
    assert (people["orders"][:70] == people["tickets"][:70]).all() and len(set(people["orders"])) == 90


def test_a_household_is_one_person():
    accounts = pd.DataFrame({"account_id": np.arange(200)})
    shares = pd.DataFrame({"share_id": np.arange(260), "client_id": np.arange(260), "account_id": np.arange(260) % 200})
    group = relate({"accounts": accounts, "clients": shares[["client_id"]], "shares": shares})
    people = group.people(b"secret")
    assert (people["clients"] == people["accounts"][shares["account_id"]]).all()


def test_a_row_about_two_people_trains_only_if_both_do():
    ids = np.arange(2000)
    transfers = pd.DataFrame({"payer_id": ids % 400, "payee_id": ids * 7 % 397})
    keys = [refers("accounts", "payer_id"), refers("accounts", "payee_id")]
    group = relate(
        {"accounts": pd.DataFrame({"id": ids[:400]}), "transfers": transfers}, transfers={"references": keys}
    )
    sides = group.sides(group.people(b"secret"))
    both = (sides["accounts"][transfers["payer_id"]] == 0) & (sides["accounts"][transfers["payee_id"]] == 0)
    assert ((sides["transfers"] == 0) == both).all()


def test_a_cycle_of_keys_that_cannot_be_null_is_refused_by_name():
    frames = {"hens": pd.DataFrame({"id": IDS}), "eggs": pd.DataFrame({"id": IDS})}
    with pytest.raises(InputError, match=r"(hens.id, eggs.id|eggs.id, hens.id) form a cycle"):
        relate(frames, hens={"references": [refers("eggs", "id")]}, eggs={"references": [refers("hens", "id")]})


def test_a_table_that_refers_to_people_cannot_be_public():
    frames = {"customers": pd.DataFrame({"id": IDS}), "orders": pd.DataFrame({"customer_id": IDS % 9 + 1})}
    with pytest.raises(InputError, match="cannot be public"):
        relate(frames, orders={"public": True})
