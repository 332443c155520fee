# Each target sets up what it needs, from the versions pinned in constraints.txt and tests/lab/tools.py.

PYTHON ?= python3.11
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV_INSTALLED := .venv/.dev-installed
QUICK := $(BIN)/pytest -n 2 --dist worksteal
# These tests spend half their time waiting for controllers, so there are more workers than cores.
PYTEST := $(BIN)/pytest -n 4 --dist loadfile
# These take each of the product's main jobs from end to end, on real servers.
MAIN_JOBS := tests/e2e tests/browser/test_journeys.py tests/fleet/test_scale_out.py
# Runs targets at the same time, so that one uses the cores while another waits. Each prints when it ends.
TOGETHER := --jobs --output-sync=target --no-print-directory

# Many container images set this, and then each pytest process compiles every module and test again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test-quick test test-main-jobs test-postgres test-more test-servers test-postgres-servers
.PHONY: test-full test-real test-node test-firewall test-oidc lint bench tools browser

run: $(INSTALLED)
	@exec $(BIN)/fleetkeeper up $(if $(PORT),--port $(PORT))

demo: tools
	@exec $(BIN)/python -m tests.lab.demo $(if $(PORT),--port $(PORT))

test-quick: tools
	$(QUICK) -m "not server and not slow"

test:
	@$(MAKE) $(TOGETHER) test-main-jobs lint test-quick test-postgres

test-main-jobs: tools browser
	$(BIN)/pytest -n 3 --dist loadfile -m "server and not slow" $(MAIN_JOBS)

test-postgres: tools
	$(BIN)/pytest -p tests.on_postgres -m "postgres and not server and not slow"

test-more:
	@$(MAKE) $(TOGETHER) test-servers test-postgres-servers

test-servers: tools browser
	$(PYTEST) -m "server and not slow" $(addprefix --ignore=,$(MAIN_JOBS))

test-postgres-servers: tools browser
	$(BIN)/pytest -p tests.on_postgres -m "postgres and server and not slow"

test-full: test test-more
	$(PYTEST) -m slow

test-real: tools
	$(if $(REAL),,$(error Name the folder that holds Kruise, Volcano and the other programs, as CONTRIBUTING.md says: make test-real REAL=DIR))
	$(PYTEST) --real="$(REAL)" -m "real and not slow"

test-node: tools
	$(BIN)/pytest tests/nodes $(if $(REAL),--real="$(REAL)")

test-firewall: tools
	$(BIN)/pytest tests/e2e/through_firewall.py

test-oidc: $(DEV_INSTALLED)
	$(BIN)/pytest tests/fleet/web/accounts/against_glewlwyd.py

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run --settings tests.settings

bench: tools
	$(BIN)/python -m benchmarks $(if $(PEERS),--peers "$(PEERS)")

tools: $(DEV_INSTALLED)
	$(BIN)/python -m tests.lab.tools

browser: $(DEV_INSTALLED)
	@command -v chromium >/dev/null || $(BIN)/playwright install chromium

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(DEV_INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ $(INSTALLED)
