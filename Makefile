PYTHON ?= python3
NEEDED ?= 3.15
# Spark 3.5 runs on no later one. Airflow does not run on 3.15 either.
OLD_PYTHON ?= python3.11
VENV ?= .venv
REQUIREMENTS ?= requirements-dev.txt
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: install demo bundle test test-slow test-spark3 test-airflow lint docs benchmark lock

install: $(READY)

$(READY): pyproject.toml $(REQUIREMENTS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(NEEDED)".split("."))) and "Python $(NEEDED) is needed: make PYTHON=python$(NEEDED)")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r $(REQUIREMENTS) -e .
	@touch $@

demo: $(READY)
	@$(BIN)/recsys-spark demo

# For `spark-submit --py-files`. It adds threadpoolctl, the one pure-Python package that executors may lack.
bundle: $(READY)
	mkdir -p dist && rm -f dist/recsys_spark.zip
	$(BIN)/python -m zipfile -c dist/recsys_spark.zip recsys_spark $$($(BIN)/python -c 'import threadpoolctl as t; print(t.__path__[0] if hasattr(t, "__path__") else t.__file__)')

test: $(READY)
	$(BIN)/python -m pytest -q -n 2 --dist loadgroup

# Tests that build wheels or start processes of their own, and the examples. They need PostgreSQL's programs.
test-slow: $(READY)
	$(BIN)/python -m pip install --quiet -r requirements-examples.txt -c requirements-dev.txt
	$(BIN)/python -m pytest -q -m slow

# The whole suite on Spark 3.5, with the Python and the libraries of its day.
test-spark3:
	$(MAKE) test PYTHON=$(OLD_PYTHON) NEEDED=3.11 VENV=.venv-spark3 REQUIREMENTS=requirements-spark3.txt
	.venv-spark3/bin/python -m pip install --quiet $$(grep mlflow requirements-examples.txt) -c requirements-spark3.txt
	.venv-spark3/bin/python -m pytest -q -m slow tests/ml tests/examples/test_mlflow.py

test-airflow:
	$(OLD_PYTHON) -m venv .venv-airflow
	.venv-airflow/bin/python -m pip install --quiet apache-airflow==3.4.1 apache-airflow-providers-apache-spark==6.3.4 pytest
	.venv-airflow/bin/python -m pytest -q --noconftest -m slow tests/platforms/test_airflow.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(READY)
	$(BIN)/python -m recsys_spark.config.page > docs/settings.md

benchmark: $(READY)
	$(BIN)/python -m benchmarks.compare warm process bytes accuracy

# Needs uv.
lock:
	uv pip compile --quiet --upgrade --universal --python-version 3.15 --no-header --no-annotate --extra dev pyproject.toml -o requirements-dev.txt
