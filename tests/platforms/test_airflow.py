"""The example DAG in a real Airflow: make test-airflow."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_the_dag_loads_and_checks_the_manifest(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    bags = pytest.importorskip("airflow.dag_processing.dagbag")
    bag = bags.DagBag(Path(__file__).parents[2] / "examples")
    assert not bag.import_errors
    dag = bag.dags["recsys_nightly"]
    assert dag.get_task("run").downstream_task_ids == {"check_manifest"}

    (tmp_path / "runs" / "a").mkdir(parents=True)
    (tmp_path / "runs" / "a" / "manifest.json").write_text(
        json.dumps({"run_id": "a", "tables": {"recommendations": 5}})
    )
    (tmp_path / "latest.json").write_text(json.dumps({"run_id": "a", "path": "runs/a"}))
    check = dag.get_task("check_manifest").python_callable
    check(tmp_path.as_uri(), "a")
    with pytest.raises(RuntimeError, match="latest is a"):
        check(tmp_path.as_uri(), "b")
