PYTHON ?= python3
BIN := .venv/bin
LAYERS := flows tasks generators expectations
EXTRAS = $(shell $(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies'], sep=',')")

.PHONY: setup demo test lint types

setup: .venv/.installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@

demo: setup
	$(BIN)/rowloom demo

test: lint types
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy cannot follow the editable install's import hook, so it checks a copy laid out as the wheel is.
types: setup
	rm -rf build/mypy
	mkdir -p build/mypy
	cp -R src/rowloom build/mypy/
	cp -R $(LAYERS) build/mypy/rowloom/
	$(BIN)/mypy build/mypy/rowloom
