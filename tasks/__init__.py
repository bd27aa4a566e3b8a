"""The steps of a run, and all input and output: sources, private state, the cluster, MLflow and destinations."""

import os

# The libraries read these as they are imported, and every path to them leads through this package.
os.environ.update(
    DO_NOT_TRACK="1",
    GX_ANALYTICS_ENABLED="false",
    MLFLOW_DISABLE_TELEMETRY="true",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)
