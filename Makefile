PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/zigzag-plus run --model inputs/resnet18.onnx --accelerator hardware/tpu_like.yaml

# The first run compiles the search, which each of the test processes would otherwise do.
test: .venv/.installed-dev
	$(BIN)/zigzag-plus run --model small_cnn --accelerator tpu_like --json > /dev/null
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 8 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

# pip compiles the bytecode of what it installs, but not of an editable package.
.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q zigzag_plus
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q zigzag_plus
	touch .venv/.installed $@
