PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint format

setup: .venv/.ready node_modules/.ready

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[agent,dev]'
	@touch $@

node_modules/.ready: package.json
	npm install --silent --no-audit --no-fund --ignore-scripts
	@touch $@

demo: .venv/.ready
	@PATH="$(CURDIR)/$(BIN):$$PATH" bash scripts/demo.sh

test: setup
	$(BIN)/pytest --numprocesses 3

lint: .venv/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.ready
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format
