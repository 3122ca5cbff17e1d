# Ray and Vowpal Wabbit, which the tests need, have no build for a later Python.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable

# Python would otherwise parse every module again at each start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench

demo: .venv/.base
	$(BIN)/clickodds demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench .venv/.datatable
	$(BIN)/python -m bench $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[serve]'
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev,$*]'
	touch $@

# This peer has no build for a Python after 3.12, so it has an environment of its own.
.venv/.datatable: constraints.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python 3.12 .venv/datatable
	$(BIN)/uv pip install --quiet --python .venv/datatable --constraint constraints.txt datatable pandas pyarrow
	touch $@
