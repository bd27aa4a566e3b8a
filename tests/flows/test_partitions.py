"""Outputs that are drawn and checked in several partitions."""

from contextlib import ExitStack

import pandas as pd
import pyarrow.parquet as pq
import pytest
import servers
from flow_tables import members
from related_tables import hospital

from rowloom.tasks import lone, partitions, staging, units


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(units, "PART_CELLS", 1)


@pytest.fixture
def workers(tmp_path, bucket):
    """A scheduler's address, and two workers that were started apart, each in a folder of its own."""
    with servers.dask_cluster(n_workers=0) as cluster, ExitStack() as stack:
        started = []
        for name in "one", "two":
            (folder := tmp_path / name).mkdir(mode=0o700)
            started.append(stack.enter_context(servers.dask_worker(cluster, folder)))
            stack.callback(started[-1].kill)
        cluster.wait_for_workers(2, timeout=120)
        yield cluster.scheduler_address, started


def test_workers_that_share_only_a_bucket_draw_the_partitions_and_one_may_die(shop, bucket, workers, monkeypatch):
    def search_with_one_worker_lost(*arguments, search=partitions.search):
        staged.extend(bucket.system.find(bucket.name))
        started[0].kill()
        return search(*arguments)

    (address, started), staged = workers, []
    monkeypatch.setattr(partitions, "search", search_with_one_worker_lost)
    monkeypatch.setattr(staging.Staging, "put", lambda *given: pytest.fail("this process drew a later partition"))
    shop.configure(cluster=address, staging=f"{bucket.url}/shared", scale=100)
    shop.night(members=members(1_000))
    made = pd.read_parquet(shop.latest / "members.parquet")
    assert pq.read_metadata(shop.latest / "members.parquet").num_row_groups == 3 and len(staged) == 2
    assert len(made) == 100_000 and made["member_id"].is_unique and made["email"].is_unique
    assert not bucket.system.find(bucket.name)


def test_related_partitions_make_one_database(shop, monkeypatch):
    monkeypatch.setattr(units, "BATCH_ROWS", 1)
    shop.configure(scale=3)
    shop.night(**hospital(700))
    patients, admissions = (pd.read_parquet(shop.latest / f"{name}.parquet") for name in ("patients", "admissions"))
    assert pq.read_metadata(shop.latest / "admissions.parquet").num_row_groups == 3 and len(patients) == 2_100
    assert patients["patient_id"].is_unique and admissions["admission_id"].is_unique
    assert admissions["patient_id"].isin(patients["patient_id"]).all() and admissions["patient_id"].nunique() > 1_400
    assert shop("sample", "admissions", "--where", "ward=heart", "--rows", 40, "-o", "more.csv").status == 0
    assert pd.read_csv("more.csv")["ward"].tolist() == ["heart"] * 40


def test_a_leak_in_a_later_partition_is_refused(shop, monkeypatch):
    def leaky(*arguments, draw=lone._partition):
        part = draw(*arguments)
        if arguments[-2] == 1:
            part.frames["members"].loc[:9, "email"] = real["email"][:10]
        return part

    real = members(700)
    monkeypatch.setattr(lone, "_partition", leaky)
    shop.configure(scale=100)
    assert "real identifiers in 'email'" in shop.night(members=real, status=4)


@pytest.mark.parametrize(("place", "cause"), [("out/work", "overlaps"), ("sqlite:///work.db", "takes a folder")])
def test_staging_is_no_database_and_not_where_analysts_read(offline, place, cause):
    result = offline.run("members.parquet", "--staging", place)
    assert result.status == 2 and cause in result.err
