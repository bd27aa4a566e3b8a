"""A team's setup from the manual: a Prefect server and worker, an MLflow server, prefect.yaml and a served model."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import servers
from flow_tables import members
from programs import Prefect, copy_database, environment, running, until

ROWS = members(700)


def test_a_scheduled_run_publishes_and_a_promotion_takes_effect(shop, prefect_home, empty_mlflow_store):
    from mlflow import MlflowClient

    ports, folder = servers.free_ports(3), shop.folder / "servers"
    prefect_url, mlflow_url, model_url = (f"http://127.0.0.1:{port}" for port in ports)
    copy_database(prefect_home / "prefect.db", folder)
    copy_database(empty_mlflow_store, folder)
    variables = environment(
        PREFECT_HOME=str(folder),
        PREFECT_API_URL=f"{prefect_url}/api",
        PREFECT_SERVER_REGISTER_BLOCKS_ON_START="false",
        MLFLOW_TRACKING_URI=mlflow_url,
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        ROWLOOM_CONFIG=str(shop.folder / "rowloom.yaml"),
    )
    with ExitStack() as stack:

        def start(command):
            return stack.enter_context(running(command, variables, folder))

        def await_page(url, process):
            until(lambda: httpx.get(url, trust_env=False).is_success, process)

        def aliases():
            return {k: int(v) for k, v in MlflowClient(mlflow_url).get_registered_model("shop.members").aliases.items()}

        store = "--backend-store-uri sqlite:///mlflow.db"
        mlflow = start(f"mlflow server --host 127.0.0.1 --port {ports[1]} --workers 1 {store}")
        await_page(
            f"{prefect_url}/api/health", start(f"prefect server start --host 127.0.0.1 --port {ports[0]} --no-ui")
        )
        prefect = Prefect(f"{prefect_url}/api", start("prefect worker start --pool rowloom --type process --limit 2"))
        until(lambda: any(pool["name"] == "rowloom" for pool in prefect("/work_pools/filter", {})), prefect.runner)
        deploy = ["prefect", "--no-prompt", "deploy", "--all"]
        subprocess.run(deploy, cwd=Path(__file__).parents[2], env=variables, check=True, capture_output=True)
        assert len(prefect("/deployments/filter", {})) == 6
        await_page(f"{mlflow_url}/health", mlflow)

        shop.load(members=ROWS[:600])
        night = prefect.next_scheduled("nightly")
        assert night["auto_scheduled"] and "T02:00:00" in night["expected_start_time"]
        assert prefect.bring_forward(night).startswith("## Published") and aliases() == {"champion": 1}
        first = shop.manifest
        assert first["tables"]["members"]["prefect_flow_run"] == night["id"]

        shop.configure(promotion="manual")
        shop.load(members=ROWS.assign(tier="new"))
        assert prefect.start("on-demand", accept_changes=True).startswith("## Waiting")
        assert shop.manifest == first and aliases() == {"champion": 1, "challenger": 2}
        assert prefect.start("promote").startswith("## Promoted") and aliases() == {"champion": 2}
        assert shop.manifest["tables"]["members"]["rows"] == len(ROWS)

        model = start(f"mlflow models serve -m models:/shop.members@champion --env-manager local -p {ports[2]}")
        await_page(f"{model_url}/ping", model)
        request = {"dataframe_records": [{"rows": 3, "seed": 1}]}
        answer = httpx.post(f"{model_url}/invocations", json=request, timeout=None, trust_env=False).json()
        assert [list(row) for row in answer["predictions"]] == [[*ROWS, "tier"]] * 3
