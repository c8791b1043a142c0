PYTHON ?= python3
VENV ?= .venv
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := $(VENV)/$(SCRIPTS)
LOWEST := $(VENV)/lowest/$(SCRIPTS)/python

.PHONY: demo test lint wheel

demo: $(VENV)/base-installed
	$(BIN)/phasorguard demo --out demo

test: $(VENV)/dev-installed
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile --durations 25

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the wheel from the sdist, and tries it without the extras, on the lowest versions that it
# declares. The tests run on the newest.
wheel: $(VENV)/pyvenv.cfg
	rm -rf dist
	$(BIN)/python -m pip install --quiet build
	$(BIN)/python -m build --outdir dist . > $(VENV)/build.log
	$(BIN)/python .ci/lowest.py > dist/lowest.txt
	$(PYTHON) -m venv --clear --without-pip $(VENV)/lowest
	$(BIN)/python -m pip --python $(LOWEST) install --quiet --no-compile --constraint dist/lowest.txt dist/*.whl
	$(LOWEST) .ci/try_wheel.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/base-installed: pyproject.toml $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/dev-installed: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
