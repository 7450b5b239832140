PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test fuzz perf lint install

demo: install
	$(BIN)/msq run examples/quickstart.sql --warehouse build/demo --ray local

test: install
	$(BIN)/pytest -n auto --dist loadfile

fuzz: install
	cd tests && ../$(BIN)/python -m fuzz.run

perf: install
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[perf]'
	$(BIN)/python perf/everything.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q msq ingest segments
	touch $@
