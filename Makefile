PYTHON ?= python3
PORT ?= 8080
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo ui test test-airflow lint servers install pins

demo: $(INSTALLED)  ## Run the flights example through Airflow. Needs no server.
	$(BIN)/python -m demo

ui: $(INSTALLED)  ## Start Airflow on the demo's results, with the "Data readiness" page.
	test -f .demo/airflow.db || $(BIN)/python -m demo
	$(BIN)/python -m demo.ui --port $(PORT)

test: $(INSTALLED)  ## Run all tests. Those whose server is not installed skip; see `make servers`.
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

test-airflow: $(INSTALLED)  ## Test the wheel on one Airflow under its own pins: make test-airflow VERSION=2.11.2
	bash .ci/airflow $(VERSION) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# With a warm cache, the pydantic plugin judges some calls otherwise than in a new checkout.
	$(BIN)/mypy --no-incremental
	$(BIN)/lint-imports

servers:  ## Install PostgreSQL, MariaDB, Chromium (Debian, as root), MinIO, Trino, Python 3.12 (conda-forge), dbt and PySpark.
	bash .ci/servers

install: $(INSTALLED)

# Airflow takes 7 s to import without bytecode and 2 s with it, so it is compiled here.
$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	@# The MySQL provider's default driver needs a C library to build, and the tests use another. Spark is a server here.
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --no-deps \
		apache-airflow-providers-mysql apache-airflow-providers-apache-spark
	$(BIN)/python -m compileall -q airflow_readiness_provider
	touch $@

pins:  ## Write constraints.txt from what .venv holds.
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable | grep -vE '^(pip|setuptools)==' > constraints.txt
