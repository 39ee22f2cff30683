PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lint format check-install conformance soak bench bench-scale
.PHONY: agents search-quality screenshot

setup: .venv/.ready node_modules/.ready

demo: .venv/.ready
	@PATH="$(CURDIR)/$(BIN):$$PATH" bash scripts/demo.sh

test: setup
	$(BIN)/pytest --numprocesses 3 -q -rs

lint: .venv/.ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.ready
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

check-install: setup
	PYTHON=$(PYTHON) bash scripts/check-install.sh

conformance: setup
	$(BIN)/python -m measure.conformance

agents: setup
	$(BIN)/python -m measure.agents $(ARGS)

soak: setup
	$(BIN)/python -m measure.soak

bench: setup .tools/peers/.ready .tools/fastmcp/.ready .tools/compressor/.ready
	$(BIN)/python -m measure.bench $(ARGS)

bench-scale: setup
	$(BIN)/python -m measure.bench --scale $(ARGS)

search-quality: setup
	$(BIN)/python -m measure.search_quality $(ARGS)

screenshot: setup
	$(BIN)/python -m scripts.screenshot

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[agent,dev]'
	@touch $@

node_modules/.ready: package.json
	npm install --silent --no-audit --no-fund --ignore-scripts
	@touch $@

.tools/peers/.ready:
	npm install --silent --no-audit --no-fund --ignore-scripts \
		--prefix .tools/peers mcporter@0.20.1 mcp-hub@5.2.0
	@touch $@

.tools/fastmcp/.ready:
	$(PYTHON) -m venv .tools/fastmcp
	.tools/fastmcp/bin/pip install --quiet fastmcp==4.2.12
	@touch $@

.tools/compressor/.ready:
	$(PYTHON) -m venv .tools/compressor
	.tools/compressor/bin/pip install --quiet mcp-compressor==0.38.2
	@touch $@
