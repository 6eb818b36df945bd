# Each target sets up what it needs in a virtual environment of its own, one for each version of Python.
#   make run          the systolic array: both projects, simulation, cycles and the verdict
#   make test         the tests that need only Python, g++ and make
#   make test-system  the tests that need Debian's packages (see .ci/run) or minutes of synthesis
#   make test-torch   the tests that need PyTorch. TORCH=... names the release to install
#   make lint         style, types and import rules
#   make benchmarks
# PYTHON=python3.12 chooses the interpreter, and ARGS="..." is passed on to the program.
PYTHON ?= python3
ARGS =
TORCH ?= torch

VERSION := $(shell "$(PYTHON)" -c 'import sys; sys.version_info >= (3, 11) and print("%d.%d" % sys.version_info[:2])')
ifeq ($(VERSION),)
$(error $(PYTHON) is not Python 3.11 or later; name one, as in `make PYTHON=python3.12`)
endif
VENV := .venv-$(VERSION)
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -B -m pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal

.PHONY: run test test-system test-torch lint benchmarks
.NOTPARALLEL:

run: $(VENV)/core-installed
	$(BIN)/python -m allo_like.designs.systolic $(ARGS)

test: $(VENV)/dev-installed
	$(PYTEST) $(ARGS)

test-system: $(VENV)/dev-installed
	$(PYTEST) -m system $(ARGS)

test-torch: $(VENV)/torch-installed
	$(PYTEST) -m torch $(ARGS)

lint: $(VENV)/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/dev-installed
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	"$(PYTHON)" -m venv $(VENV)

$(VENV)/core-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable .
	touch $@

$(VENV)/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@ $(VENV)/core-installed

$(VENV)/torch-installed: $(VENV)/dev-installed
	$(BIN)/python -m pip install '$(TORCH)' --editable '.[dev-torch]'
	touch $@
