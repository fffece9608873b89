"""A nightly run in Airflow 3: submit the job, then check what it published."""

import json
from datetime import UTC, datetime, timedelta

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, ObjectStoragePath, task

HOME = "{{ var.value.get('recsys_home', '/opt/recsys-spark') }}"
RATINGS = "{{ var.value.recsys_ratings }}"
OUTPUT = "{{ var.value.recsys_output }}"
RUN_ID = "{{ dag_run.run_after.strftime('%Y%m%dT%H%M%S') }}"  # the same in every retry, so a retry resumes


@task(retries=0)
def check_manifest(output: str, expected: str) -> None:
    """On Kubernetes, spark-submit can exit 0 although the driver failed."""
    folder = ObjectStoragePath(output.replace("s3a://", "s3://"))
    pointer = json.loads((folder / "latest.json").read_text())
    manifest = json.loads((folder / pointer["path"] / "manifest.json").read_text())
    if manifest["run_id"] != expected or not manifest["tables"]["recommendations"]:
        raise RuntimeError(f"Expected lists from run {expected}, but the latest is {manifest['run_id']}.")


with DAG(
    "recsys_nightly",
    schedule="0 2 * * *",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=10)},
):
    submit = SparkSubmitOperator(
        task_id="run",
        conn_id="spark_default",
        application=f"{HOME}/jobs/run.py",
        py_files=f"{HOME}/dist/recsys_spark.zip",
        application_args=["--ratings", RATINGS, "--output", OUTPUT, "--run-id", RUN_ID, "--set=publish.keep_runs=7"],
    )
    submit >> check_manifest(OUTPUT, RUN_ID)
