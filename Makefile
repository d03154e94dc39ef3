PYTHON ?= python3
BIN := .venv/bin
INCIDENT ?= flood
VERSIONS := 1.23.6 1.25.3 1.29.4 1.31.4 1.33.4 1.34.3
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint test-floors test-python test-versions bench playground incidents pages monitoring docs

demo: .venv/installed
	$(BIN)/kubectl-apf get --from builtin:vke
	$(BIN)/kubectl-apf explain request list pods -n default --from builtin:vke \
		--serviceaccount demo-namespace:demo-service-account
	$(BIN)/kubectl-apf set-shares global-default 40 --from builtin:vke --dry-run
	$(BIN)/kubectl-apf create flowschema requests-from-demo-sa --from builtin:vke --dry-run \
		--serviceaccount demo-namespace:demo-service-account --verb list --resource pods -n default --level workload-high

# Live tests mostly wait for a server, so there are more workers than a small machine has cores.
test: lint
	$(BIN)/pytest -q -n 3 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Between them, these use every library that the plugin depends on.
LIBRARY_TESTS := tests/test_archives.py tests/traffic tests/simulate/test_trace.py tests/audit/test_saved.py \
	tests/check/test_page.py tests/kube/test_library_insides.py tests/kube/test_transport.py \
	tests/monitor/test_frame.py tests/cli/test_offline.py

test-floors: .venv/dev-installed
	$(BIN)/uv venv -q --clear --python $(BIN)/python build/floors
	$(BIN)/uv pip install -q --python build/floors --resolution lowest-direct -e '.[dev]'
	build/floors/bin/pytest -q -n 2 $(LIBRARY_TESTS)

test-python: .venv/dev-installed
	rm -rf build/python
	micromamba create -yq -p $(CURDIR)/build/python --override-channels -c conda-forge python
	$(BIN)/uv pip install -q --python build/python -e '.[dev]'
	build/python/bin/pytest -q -n 3 --dist loadfile --ignore tests/live --ignore tests/test_installation.py

test-versions: test-python
	set -e; for version in $(VERSIONS); do \
		APF_TEST_VERSION=$$version $(BIN)/pytest -q -n 3 --dist loadfile tests/live; done

bench: .venv/dev-installed
	$(BIN)/python -m benchmarks

playground: .venv/dev-installed
	$(BIN)/python -m scripts.playground --incident $(INCIDENT)

incidents: .venv/dev-installed
	$(BIN)/python -m scripts.incidents

pages: .venv/dev-installed
	$(BIN)/pip install -q -e '.[pages]'
	$(BIN)/python -m scripts.pages build/pages --incident $(INCIDENT)

# It needs promtool and Prometheus 2.42 or later on the PATH, as in Debian's prometheus package.
monitoring: .venv/dev-installed
	CI=true $(BIN)/pytest -q tests/monitoring/long_*.py

docs: .venv/dev-installed
	$(BIN)/python -m scripts.generate_docs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/installed
