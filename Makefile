PYTHON ?= python3
BIN := .venv/bin
LAYERS := flows tasks generators expectations
EXTRAS = $(shell $(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies'], sep=',')")
# Numba compiles on first use and caches the result, so one tiny fit here spares the first real one.
COMPILE_KERNELS = import numpy, pandas, rowloom; rowloom.fit(pandas.DataFrame(numpy.random.default_rng(0).random((300, 3)).cumsum(1)), effort='quick').sample(1)

# Each worker takes whole files, which share fitted models, in the order that tests/conftest.py gives them.
WORKERS ?= --numprocesses logical --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: setup demo test lint types build/check

setup: .venv/.installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	$(BIN)/python -c "$(COMPILE_KERNELS)"
	touch $@

demo: setup
	$(BIN)/rowloom demo

test: lint types
	$(BIN)/pytest $(WORKERS)

lint: setup build/check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/check && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache

types: setup build/check
	$(BIN)/mypy build/check/rowloom

# mypy and import-linter cannot follow the editable install's import hook, so they read a copy laid out as the wheel is.
build/check:
	rm -rf $@
	mkdir -p $@
	cp -R src/rowloom $@/
	cp -R $(LAYERS) $@/rowloom/
