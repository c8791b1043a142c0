PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint wheel

demo: $(VENV)/base-installed
	$(BIN)/phasorguard demo --out demo

test: $(VENV)/dev-installed
	$(BIN)/pytest -q

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the wheel from the sdist, and tries it. The other targets then put the checkout back.
wheel: $(VENV)/pyvenv.cfg
	rm -rf dist $(VENV)/*-installed
	$(BIN)/python -m pip install --quiet build
	$(BIN)/python -m build --outdir dist . > $(VENV)/build.log
	$(BIN)/python -m pip uninstall --quiet --yes phasorguard
	$(BIN)/python -m pip install --quiet dist/*.whl
	$(BIN)/python .ci/try_wheel.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base-installed: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/dev-installed: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
