PYTHON ?= python3
KAFKA_PORT ?= 9092
FAULTS ?= 200
EXAMPLES ?= 5000
BIN := .venv/bin
# As the command line sets it. Tests and benchmarks that run in one process import NumPy first.
export OPENBLAS_NUM_THREADS := 1

.PHONY: demo test quick lint lowest kafka bench chaos fuzz generated

demo: .venv/installed
	$(BIN)/recalld demo

test: .venv/installed-dev
	$(BIN)/pytest -n 3 $(TESTS)

quick: .venv/installed-dev
	$(BIN)/pytest -q -n 2 -m 'not server and not slow'

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lowest: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct .
	.venv/lowest/bin/python tests/support/smoke.py

kafka: .venv/installed-dev
	$(BIN)/python -m tests.support.broker $(KAFKA_PORT)

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ONLY)

chaos: .venv/installed-dev
	FAULTS=$(FAULTS) $(BIN)/pytest -n 2 -rP --show-capture=stdout tests/integration/test_chaos.py

fuzz: .venv/installed-dev
	EXAMPLES=$(EXAMPLES) $(BIN)/pytest -n 2 tests/unit/ingest/test_fuzz.py tests/unit/ingest/test_parser.py

generated: .venv/installed-dev
	$(BIN)/python deploy/grafana/build.py
	for name in recalld service-monitor prometheus-rule; do \
	  helm template recalld deploy/helm/recalld -s templates/$$name.yaml > deploy/kubernetes/$$name.yaml || exit; \
	done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	touch $@ .venv/installed
