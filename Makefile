PYTHON ?= python3
BIN := .venv/bin
TOOLS := $(CURDIR)/.venv/tools
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint integration benchmarks

demo: .venv/.scoring
	$(BIN)/survey-scorer run examples --out results
	$(BIN)/survey-scorer candidates results

test: .venv/.developing
	$(BIN)/pytest

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Servers, a browser and long training. Needs Debian or Ubuntu, and micromamba.
integration: .venv/.developing .venv/.servers
	PATH="$(TOOLS)/bin:$$PATH" $(BIN)/pytest -m integration
	$(BIN)/python -m tests.soak

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.scoring: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.developing: pyproject.toml | $(BIN)/python
	$(PIP) --editable ".[train,s3,dev]"
	touch $@ .venv/.scoring
