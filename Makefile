PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel-test benchmarks

demo: .venv/.runtime
	$(BIN)/pseudopost install-cmdstan
	$(BIN)/pseudopost example ptsd

test: .venv/.dev
	$(BIN)/pseudopost install-cmdstan
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/.dev
	$(BIN)/pseudopost install-cmdstan
	$(BIN)/python docs/site/pages.py
	rm -rf build/site
	$(BIN)/python -m sphinx --quiet --fail-on-warning --jobs=auto --conf-dir=docs/site \
		--fresh-env --doctree-dir=build/doctrees . build/site
	@echo "Open build/site/index.html"

wheel-test: .venv/.dev
	$(BIN)/pseudopost install-cmdstan
	$(BIN)/pytest -m wheel tests/test_wheel.py

benchmarks: .venv/.dev
	$(BIN)/pseudopost install-cmdstan
	set -e; for name in adjust ij_error reading scaling terms cut conflict updating update_errors results commands error_rates; do $(BIN)/python benchmarks/$$name.py; done
	set -e; for study in cost growth; do $(BIN)/python benchmarks/multilevel.py $$study; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.runtime
